"""Shapes and messages that could quietly do harm."""

from tests.dataflow.flows import echo, error_of, run_with, step
from tests.support.documents import definition, file, typed


def test_a_guard_on_an_approval_alone_is_refused_since_it_would_drop_the_operation(machine):
    nodes = typed("gate", "approval", forNodeId="pay", when="false"), step("pay", echo("paid"))
    error = machine.error("workflow", "validate", machine.save(definition(*nodes)))
    assert "nodes[0].when: would skip 'pay' itself" in error


def test_an_error_never_quotes_a_value_that_came_from_a_result(machine):
    (machine.work / "secret").write_text("QQhidden77")
    reader = step("b", file("read", "secret", encoding="${{ nodes.a.result.content }}"))
    run = run_with(machine, [], step("a", file("read", "secret")), reader, exit=2)
    assert "its value is not supported" in error_of(run, "b")
    assert "QQhidden77" not in str(machine.melra("workflow", "events", run["id"]))
