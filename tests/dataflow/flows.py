"""Shorthand for definitions that pass data."""

from tests.support.documents import command, definition


def echo(*args):
    return command("echo", *args, evidence=())


def step(name, its_request, *depends_on, **fields):
    return {"id": name, "request": its_request, "dependsOn": list(depends_on), **fields}


def setting(**values):
    return [word for name, value in values.items() for word in ("--set", f"{name}={value}")]


def run_with(machine, flags, *nodes, exit=0, **more):
    path = machine.save(definition(*nodes, **more))
    return machine.melra("workflow", "run", path, *flags, exit=exit)


def result_of(machine, run, name):
    return machine.inspect(run["id"], "--reveal")["nodes"][name].get("result")


def error_of(run, name):
    return run["nodes"][name]["error"]
