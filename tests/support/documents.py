"""Requests and definitions, as plain JSON."""

EXIT_0 = {"type": "exit_code", "value": 0}


def request(operation, *evidence, **more):
    return {"goal": "test", "operation": operation, "requiredEvidence": list(evidence), **more}


def info(**more):
    return request({"kind": "system", "action": "info"}, **more)


def file(action, path, *evidence, **fields):
    return request({"kind": "file", "action": action, "path": path, **fields}, *evidence)


def write(path, content="text"):
    return file("write", path, content=content)


def command(name, *args, evidence=(EXIT_0,), fields=None, **more):
    operation = {"kind": "terminal", "action": "run", "command": name, "args": list(args)}
    return request({**operation, **(fields or {})}, *evidence, **more)


def effect(name, *, hold=False, exit=0, **more):
    """A change that adds `name` to the ledger and creates `<name>.done`.

    With `hold` it then keeps running until `Machine.release(name)`.
    """
    return command("python3", "-S", "effect.py", name, str(exit), *["hold"] * hold, **more)


def exists(path):
    return {"type": "file_exists", "path": path}


def node(name, its_request, *depends_on):
    return {"id": name, "request": its_request, "dependsOn": list(depends_on)}


def typed(name, kind, *depends_on, **fields):
    return {"id": name, "type": kind, "dependsOn": list(depends_on), **fields}


def undo(target, its_request=None, **fields):
    its_request = its_request or effect(f"undo-{target}")
    return typed(f"undo-{target}", "compensation", forNodeId=target, request=its_request, **fields)


def definition(*nodes, **more):
    return {"name": "test", "nodes": list(nodes), **more}
