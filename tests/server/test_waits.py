"""Nothing that needs a person is left out of `/api/waits`."""

from melra.api import waits
from melra.api.caller_scope import CallerScope
from melra.api.read_only import ReadOnlyViews
from melra.core.values import Caller
from melra.engine.runtime import Runtime
from melra.engine.settings import Settings
from tests.support.documents import effect, exists, info, node, typed
from tests.support.machine import last_task
from tests.support.server import HttpServer

QUESTION = typed("q", "human_input", prompt="Go on?")


def kinds(server):
    return [wait["kind"] for wait in server.get("waits")["waits"]]


def advanced(machine, *nodes):
    run_id = machine.plan(node("a", info()), node("b", info(), "a"), *nodes)
    machine.call("workflow", "advance", run_id)
    return run_id


def test_a_question_is_found_behind_newer_running_runs_or_the_list_says_it_is_partial(
    machine, monkeypatch
):
    advanced(machine, QUESTION)
    for _ in range(8):
        advanced(machine)
    with Runtime(Settings(machine.home, machine.work)) as runtime:
        finder = waits.Waits(runtime.journal, ReadOnlyViews(runtime.journal))
        caller_scope = CallerScope(runtime, str(machine.work), Caller())
        found = finder.list_for(caller_scope, None)
        assert ([wait["nodeId"] for wait in found["waits"]], found["partial"]) == (["q"], False)
        monkeypatch.setattr(waits, "MAX_RUNNING_EXAMINED", 3)
        assert finder.list_for(caller_scope, None) == {"waits": [], "more": [], "partial": True}


def test_a_task_is_interrupted_from_when_its_process_dies_until_one_takes_over(machine):
    server, run_id = HttpServer(machine), machine.plan(node("a", effect("a", hold=True)))
    driver = machine.start(run_id, "a")
    task = f"tasks/{last_task(server.get(f'workflows/{run_id}'), 'a')}"
    assert (kinds(server), "interruption" in server.get(task)) == ([], False)
    driver.kill()
    driver.wait()
    assert (kinds(server), "interruption" in server.get(task)) == (["interruption"], True)
    machine.lose_outcomes("a")
    machine.resume(run_id, exit=2)
    assert (kinds(server), machine.ledger) == (["doubt"], ["a"])


def test_a_damaged_run_needs_a_person(machine):
    run_id = machine.run(QUESTION, exit=4)["id"]
    machine.sql("UPDATE events SET payload = x'00' WHERE stream = ?", run_id)
    assert kinds(HttpServer(machine)) == ["damage"]


def test_a_lost_result_is_asked_for_at_its_task_and_at_the_node_that_needs_it(machine):
    change = effect("a", hold=True, reconciliation=[exists("a.done")])
    use = info() | {"goal": "${{ nodes.a.result.stdout }}"}
    run_id = machine.plan(node("a", change), node("use", use, "a"))
    machine.kill_during(run_id, "a")
    task_id, server = last_task(machine.resume(run_id, exit=2), "a"), HttpServer(machine)
    for path in (f"tasks/{task_id}", f"workflows/{run_id}/nodes/use"):
        commands = [each["command"] for each in server.get(path)["next"]]
        assert commands == [f"melra resolve {task_id} --as applied --result JSON"]


def test_an_unknown_kind_or_node_is_refused(machine):
    server, run_id = HttpServer(machine), machine.plan(QUESTION)
    assert server.http.get("/api/waits?kind=none").status_code == 400
    assert server.http.get(f"/api/workflows/{run_id}/nodes/none").status_code == 404
