import json

import pytest

from tests.dataflow.flows import echo, error_of, result_of, run_with, step
from tests.engine.harness import DONE
from tests.support.documents import effect, exists, file, typed, undo, write
from tests.support.machine import phrase_for, statuses, until


def each(items, *body, **fields):
    return typed("each", "for_each", items=f"`{json.dumps(items)}`", body=list(body), **fields)


def read(path):
    return {**file("read", path), "budget": {"maxRetries": 0}}


def test_a_body_reads_item_index_and_previous(machine):
    body = echo("-n", "${{ item.n }}"), echo("-n", "${{ index }}:${{ previous.stdout }}")
    outputs = {"all": "nodes.each.result.results[*].stdout"}
    run = machine.run(each([{"n": 7}, {"n": False}, {"n": 7}], *body), outputs=outputs)
    assert run["outputs"] == {"all": ["0:7", "1:false", "2:7"]}


def test_only_so_many_items_are_in_progress_and_results_keep_their_order(machine):
    body = effect("${{ item }}", hold=True), echo("-n", "${{ item }}")
    run_id = machine.plan(each(list("abcd"), *body, concurrency=2))
    process = machine.start(run_id, "a", "b")
    for ending, started in (("b", "abc"), ("c", "abcd")):
        assert len(machine.inspect(run_id)["nodes"]["each"]["taskIds"]) == 2 * len(started) - 4
        machine.release(ending)
        until(lambda started=started: sorted(machine.ledger) == list(started))
    machine.release("d", "a")
    run = json.loads(process.communicate()[0])
    assert [one["stdout"] for one in result_of(machine, run, "each")["results"]] == list("abcd")


def test_an_empty_list_completes(machine):
    run = machine.run(each([], effect("never")), step("b", write("n", "${{ nodes.each.result }}")))
    assert statuses(run) == {"each": DONE, "b": DONE}
    assert (machine.work / "n").read_text() == '{"results":[]}'


@pytest.mark.parametrize(
    ("items", "said"),
    [
        ([1, 2, 3], "there are 3, and maxItems is 2"),
        ("[1]", "is a string, not a list; if it is JSON"),
        ({"a": 1}, "is an object, not a list; use values()"),
        (None, "is null"),
    ],
)
def test_unusable_items_fail_the_node_before_any_starts(machine, items, said):
    run = machine.run(each(items, effect("never"), maxItems=2), exit=2)
    assert said in error_of(run, "each")
    assert machine.ledger == []


def test_a_failure_stops_later_items_and_a_retry_repeats_no_change(machine):
    for name in "ac":
        (machine.work / name).touch()
    run = machine.run(
        each(list("abc"), effect("${{ item }}"), read("${{ item }}"), concurrency=1), exit=2
    )
    assert "item 1: " in error_of(run, "each")
    assert machine.ledger == ["a", "b"]
    (machine.work / "b").touch()
    assert machine.melra("workflow", "retry", run["id"], "--yes")["status"] == DONE
    assert machine.ledger == ["a", "b", "c"]


def test_with_continue_every_item_runs_and_the_node_then_fails(machine):
    node = each(["a", None, "c"], effect("${{ item }}"), concurrency=1, onFailure="continue")
    run = machine.run(node, exit=2, outputs={"ok": "map(&success, nodes.each.result.results)"})
    assert (run["status"], statuses(run)) == ("partially_complete", {"each": "failed"})
    assert (run["outputs"], machine.ledger) == ({"ok": [True, None, True]}, ["a", "c"])


def test_each_item_needs_its_own_approval(machine):
    run = run_with(machine, [], each(["same", "same"], effect("${{ item }}")), exit=3)
    approval = phrase_for(run["nodes"]["each"])
    machine.melra("workflow", "resume", run["id"], "--approval", approval, exit=3)
    assert machine.ledger == ["same"]


def test_a_kill_repeats_no_item(machine):
    body = effect("${{ item }}", hold=True, reconciliation=[exists("${{ item }}.done")])
    run_id = machine.plan(each(list("abc"), body, concurrency=2))
    machine.kill_during(run_id, "a", "b")
    machine.release("c")
    assert machine.resume(run_id)["status"] == DONE
    assert sorted(machine.ledger) == ["a", "b", "c"]


def test_a_compensation_sees_the_items_that_ran(machine):
    body = write("${{ item }}"), read("${{ item }}.missing")
    ran = write("undone", "${{ length(nodes.each.result.results) }}")
    nodes = each(list("ab"), *body, concurrency=1), undo("each", ran, includePartial=True)
    assert statuses(machine.run(*nodes, exit=2))["undo-each"] == "compensated"
    assert (machine.work / "undone").read_text() == "1"
