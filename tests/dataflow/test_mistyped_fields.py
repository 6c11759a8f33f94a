"""New work that reads a mistyped field is refused. What was planned before that is still found."""

from melra.spec import misreadings
from tests.dataflow.flows import echo, step
from tests.support.documents import definition, effect, info

MISTYPED = {"type": "result_equals", "path": "hostnam", "value": "x"}


def test_a_run_from_before_the_check_is_found_and_goes_on(machine, monkeypatch):
    reader = step("b", effect("b"), when="nodes.a.result.exitcode != `1`")
    command = ("workflow", "run", machine.save(definition(step("a", echo()), reader)), "--id")
    with monkeypatch.context() as unchecked:
        unchecked.setattr(misreadings, "in_expression", lambda tree, context: [])
        machine.melra(*command, "old", exit=3)
    assert "Did you mean 'exitCode'?" in machine.error(*command, "new")
    assert machine.melra(*command, "old", "--yes")["status"] == "verified_complete"
    assert machine.ledger == ["b"]


def test_a_lone_task_is_refused_unless_its_key_is_known(machine, monkeypatch):
    keyed = info(requiredEvidence=[MISTYPED], requestKey="old")
    with monkeypatch.context() as unchecked:
        unchecked.setattr(misreadings, "in_evidence", lambda request: [])
        first = machine.task(keyed, exit=2)["task"]
    error = machine.error("run", "--request", machine.save(keyed | {"requestKey": "new"}))
    assert "requiredEvidence[0].path: reads 'hostnam'" in error
    assert machine.task(keyed, exit=2)["task"]["id"] == first["id"]
