"""`limit` on a definition, a node and a request."""

import json

import pytest

from tests.engine.harness import DONE, QuickMachine
from tests.support.documents import definition, effect, info, node, typed
from tests.support.machine import until
from tests.support.server import HttpServer

ONE = {"name": "door", "concurrency": 1}
HOURLY = {"name": "hourly", "rate": 1, "perMs": 3_600_000}


@pytest.fixture
def machine(tmp_path, database):
    made = QuickMachine(tmp_path, database)
    yield made
    made.close()


def waiting(machine):
    return sum(each["waiting"] for each in machine.melra("limits")["limits"])


@pytest.mark.both_stores
def test_items_with_one_key_go_one_at_a_time_and_others_beside_them(machine):
    keyed = ONE | {"key": "${{ item.customer }}"}
    body = [effect("${{ item.name }}", hold=True)]
    orders = [{"name": n, "customer": f"customer-{n[0]}"} for n in ("a1", "a2", "b1")]
    run_id = machine.plan(
        typed("each", "for_each", items="inputs.orders", body=body, limit=keyed),
        inputs={"orders": {"type": "array", "default": orders}},
    )
    process = machine.start(run_id, "b1")
    until(lambda: waiting(machine) == 1 and len(machine.ledger) == 2)

    run = machine.inspect(run_id)
    assert run["nodes"]["each"]["waitsFor"] == run["waitsFor"]
    assert (run["waitsFor"]["limit"], run["waitsFor"]["tasks"]) == ("door", 1)
    assert machine.melra("workflow", "list")["workflows"][0]["waitsFor"]["limit"] == "door"
    (waiter,) = machine.melra("limits", "door")["waiters"]
    task = machine.melra("inspect", waiter["taskId"])["task"]
    assert (task["attempts"], task["next"][0]["command"]) == (0, "melra limits door")
    assert task["request"]["limit"][0]["name"] == "door"
    assert "customer-a" not in json.dumps([run, task, machine.melra("workflow", "events", run_id)])
    revealed = machine.melra("inspect", task["id"], "--reveal")["task"]
    assert revealed["waitsFor"]["key"] == "customer-a"

    machine.release("a1", "a2", "b1")
    assert process.wait() == 0
    assert sorted(machine.ledger) == ["a1", "a2", "b1"]


def test_a_lone_task_waits_for_another_processs_place(machine):
    machine.start(machine.plan(node("first", effect("first", hold=True, limit=ONE))), "first")
    second = machine.spawn("run", "--request", machine.save(effect("second", limit=[ONE])), "--yes")
    until(lambda: waiting(machine) == 1)
    assert machine.ledger == ["first"]

    machine.release("first")

    assert (second.wait(), machine.ledger) == (0, ["first", "second"])


def test_a_run_holds_the_place_that_its_inputs_name(machine):
    asking = typed("go", "human_input", prompt="Go on?")
    limit = ONE | {"key": "shop ${{ inputs.shop }}"}
    path = machine.save(definition(asking, inputs={"shop": {}}, limit=limit))

    def run(run_id, shop, *flags, exit):
        named = ("--id", run_id, "--set", f"shop={shop}", "--no-wait")
        return machine.melra("workflow", "run", path, *named, *flags, exit=exit)

    run("first", "paris", exit=4)
    run("other", "rome", exit=4)
    assert run("second", "paris", exit=0)["waitsFor"]["limit"] == "door"
    assert run("first", "paris", "--input", "go=yes", exit=0)["status"] == DONE
    until(lambda: machine.call("workflow", "resume", "second", "--no-wait").returncode == 4)


def test_resuming_an_older_run_leaves_the_newer_numbers(machine):
    def plan(concurrency):
        return machine.plan(node("look", info(limit=ONE | {"concurrency": concurrency})))

    _, older, _ = plan(3), plan(1), plan(3)

    assert machine.resume(older)["status"] == DONE
    assert machine.melra("limits", "door")["concurrency"] == 3


def test_a_request_has_its_own_limits_and_its_nodes(machine):
    both = typed("both", "parallel", branches=[[info(limit=ONE)], [info()]], limit=HOURLY)
    run = machine.melra("workflow", "run", machine.save(definition(both)), "--no-wait")
    assert (run["status"], run["waitsFor"]["limit"]) == ("running", "hourly")
    assert {each["name"] for each in machine.melra("limits")["limits"]} == {"door", "hourly"}


TEMPLATE = """\
name: test
inputs: {{shop: {{default: paris}}}}
limit: {run}
nodes:
  - id: look
    limit: {node}
    request:
      goal: Look
      operation: {{kind: system, action: info}}
      limit: {request}
"""
LINES = {"run": 3, "node": 6, "request": 10}


@pytest.mark.parametrize("place", LINES)
@pytest.mark.parametrize(
    ("limit", "said"),
    [
        ("{name: a}", "limit.name: limits nothing"),
        ("{name: a, rate: 0}", "limit.rate: must be at least 1"),
        ("[{name: a, concurrency: 1, perMs: 5}]", "limit[0].perMs: goes with a `rate`"),
        ("{name: a b, rate: 1}", "limit.name: 'a b' is not allowed"),
        ("{name: a, rate: 1, per: 5}", "limit.per: unknown key"),
        ("5", "limit: must be an object, in braces, or a list"),
        ("{name: '${{ inputs.shop }}', rate: 1}", "only the key may have one"),
        ("{name: a, rate: 1, key: '${{ item }}'}", "only in the body of a for_each"),
    ],
)
def test_a_bad_limit_is_refused_with_its_line(machine, place, limit, said):
    (path := machine.root / "bad.yaml").write_text(
        TEMPLATE.format(**dict.fromkeys(LINES, "null") | {place: limit})
    )
    error = " ".join(machine.error("workflow", "plan", str(path)).split())
    assert f"line {LINES[place]}: " in error
    assert said in error


@pytest.mark.parametrize(
    ("of_run", "of_task", "said"),
    [
        (ONE, ONE, "wait for each other for ever"),
        (ONE, ONE | {"concurrency": 2, "key": "${{ run.id }}"}, "has other numbers for 'door'"),
        (ONE | {"key": "${{ run.id }}"}, None, "may read only `inputs`"),
    ],
)
def test_limits_that_cannot_work_together_are_refused(machine, of_run, of_task, said):
    path = machine.save(definition(node("look", info(limit=of_task)), limit=of_run))
    assert said in " ".join(machine.error("workflow", "plan", path).split())


def test_a_client_can_neither_redefine_a_limit_nor_take_a_place_in_it(machine):
    machine.plan(node("look", info(limit=ONE)))
    wider, server = ONE | {"concurrency": 99}, HttpServer(machine)
    hidden = {"kind": "http", "action": "request", "url": "${{ run.id }}"}
    try:
        errors = [server.error("melra_plan", **info(limit=[wider]))]
        errors += (
            server.error("melra_workflow_plan", definition=each)
            for each in (
                definition(node("a", info()), limit=wider),
                definition(node("a", info()) | {"limit": wider}),
                definition(node("a", info(limit=wider | {"key": "${{ run.id }}"}))),
                definition(node("a", info(limit=wider) | {"operation": hidden})),
            )
        )
        tools = json.dumps(server.rpc("tools/list", {}))
    finally:
        server.stop()
    assert all("is not for a server's clients" in str(each) for each in errors), errors
    assert "perMs" not in tools
    assert "requiredEvidence" in tools
    assert machine.melra("limits", "door")["concurrency"] == 1


def test_an_effect_of_a_python_workflow_has_its_limit(machine):
    (machine.work / "flow.py").write_text(
        "import melra\n@melra.workflow\ndef looks_twice() -> None:\n"
        f"    for _ in range(2):\n        melra.effect({info(limit=HOURLY)!r})\n"
    )
    stdout, _ = machine.spawn("workflow", "run", "flow.py:looks_twice", "--no-wait").communicate()
    run = json.loads(stdout)
    assert [each["status"] == DONE for each in run["nodes"].values()] == [True, False]
    assert run["waitsFor"]["limit"] == "hourly"
    assert run["next"][0]["command"] == "melra limits hourly"


def test_a_scheduled_run_keeps_its_schedules_limit_beside_its_own(machine):
    path = machine.save(definition(node("look", info()), limit=ONE, schedule={"every": 3600}))
    machine.melra("schedule", "trigger", "test", "--schedule", path)
    (run,) = machine.melra("workflow", "list")["workflows"]
    created = machine.melra("workflow", "events", run["id"])["events"][0]["data"]
    assert [each["limit"] for each in created["launch"]["demands"]] == ["schedule test", "door"]
