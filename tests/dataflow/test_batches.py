"""Bad rows in a batch: the good ones land, the rest can be retried, none stays half done."""

import pytest

from tests.dataflow.flows import error_of, run_with, step
from tests.dataflow.test_for_each import each, read
from tests.engine.harness import DONE, clock_moved, missing_file
from tests.support.documents import effect, info, typed, undo
from tests.support.machine import last_task, statuses

PARTIAL = "partially_complete"


def importing(items, **fields):
    """An item lands once its file exists."""
    body = read("${{ item }}"), effect("${{ item }}")
    return each(list(items), *body, onFailure="continue", **fields)


def mend(machine, names):
    for name in names:
        (machine.work / name).touch()


def retry(machine, run, *flags, exit=0):
    return machine.melra("workflow", "retry", run["id"], "--yes", *flags, exit=exit)


def test_bad_rows_do_not_open_the_circuit(machine):
    rows = each(
        list("1110"), effect("row", exit="${{ item }}"), concurrency=1, onFailure="continue"
    )
    run = machine.run(rows, exit=2)
    assert (run["status"], len(machine.ledger)) == (PARTIAL, 4)
    assert "task.deferred" not in machine.event_types(run["id"])


@pytest.mark.both_stores
def test_an_open_circuit_makes_a_run_wait_and_costs_it_nothing(machine):
    machine.policy(circuitBreaker={"threshold": 1, "cooldownMs": 3_600_000})
    machine.task(effect("down", exit=1), "--yes", exit=2)
    run = run_with(machine, ["--yes", "--no-wait"], step("a", effect("a")))
    assert (run["status"], "wakeAt" in run, machine.ledger) == ("running", True, ["down"])
    assert error_of(run, "a").startswith("circuit_open")
    assert machine.melra("log", "verify")["ok"]


def test_the_run_goes_on_once_the_circuit_has_closed(machine):
    machine.policy(circuitBreaker={"threshold": 1, "cooldownMs": 3_600_000})
    machine.task(effect("down", exit=1), "--yes", exit=2)
    run = run_with(machine, ["--yes", "--no-wait"], step("a", effect("a")))
    with clock_moved(2):
        assert machine.resume(run["id"])["status"] == DONE
    assert machine.ledger == ["down", "a"]


@pytest.mark.both_stores
def test_a_retry_takes_up_only_the_failed_items_and_then_what_they_held_back(machine):
    mend(machine, "ac")
    nodes = (
        importing("abcd", concurrency=1),
        step("then", effect("then"), "each"),
        step("later", effect("later"), "then"),
        step("report", effect("report"), after=["each"]),
        step("if-all", effect("all"), after=["each"], when="nodes.each.status != 'failed'"),
    )
    run = machine.run(*nodes, exit=2)
    assert (run["status"], machine.ledger) == (PARTIAL, ["a", "c", "report"])
    assert "melra workflow retry" in run["next"][0]["command"]
    mend(machine, "d")
    assert (retry(machine, run, exit=2)["status"], machine.ledger[3:]) == (PARTIAL, ["d"])
    mend(machine, "b")
    assert set(statuses(retry(machine, run)).values()) == {DONE}
    assert (machine.ledger[4], sorted(machine.ledger[5:])) == ("b", ["all", "later", "then"])
    assert machine.melra("log", "verify")["ok"]


def test_items_that_are_taken_up_keep_to_their_concurrency(machine):
    run = machine.run(importing("abc", concurrency=1), exit=2)
    mend(machine, "abc")
    waiting = machine.melra("workflow", "retry", run["id"], exit=3)
    assert machine.task_statuses(waiting, "each").count("awaiting_approval") == 1
    assert (machine.resume(run["id"])["status"], machine.ledger) == (DONE, ["a", "b", "c"])


def test_a_node_that_failed_for_want_of_the_items_runs_after_them(machine):
    run = machine.run(importing("a"), step("check", read("a.done"), after=["each"]), exit=2)
    assert run["status"] == "failed"
    mend(machine, "a")
    assert retry(machine, run)["status"] == DONE


def test_an_item_that_ran_and_fell_short_is_repeated_only_on_request(machine):
    run = machine.run(each(["a"], effect("a", exit=1), onFailure="continue"), exit=2)
    assert (retry(machine, run, exit=2)["status"], machine.ledger) == (PARTIAL, ["a"])
    retry(machine, run, "--repeat", last_task(run, "each"), exit=2)
    assert machine.ledger == ["a", "a"]


def test_any_other_tolerated_failure_stands(machine):
    run = machine.run(step("a", missing_file(), onFailure="continue"), exit=2)
    assert machine.code("workflow", "retry", run["id"]) == "workflow_not_retryable"


@pytest.mark.parametrize(
    ("first", "undone"), [(effect("first"), "compensated"), (info(), "skipped")]
)
@pytest.mark.parametrize("kind", ["for_each", "bounded_loop", "parallel"])
def test_a_node_that_failed_after_a_change_is_compensated(machine, kind, first, undone):
    body = [first, missing_file()]
    fields = {
        "for_each": {"items": "`[1]`", "body": body},
        "bounded_loop": {"maxIterations": 2, "body": body},
        "parallel": {"branches": [body]},
    }
    run = machine.run(typed("n", kind, **fields[kind]), undo("n"), exit=2)
    assert statuses(run)["undo-n"] == undone


def test_a_retry_is_not_whole_if_a_later_node_has_used_the_rows_that_landed_first(machine):
    mend(machine, "a")
    count = effect("mailed-${{ length(nodes.each.result.results[?success]) }}")
    run = machine.run(importing("ab"), step("mail", count, after=["each"]), exit=2)
    mend(machine, "b")
    run = retry(machine, run, exit=2)
    assert (run["status"], machine.ledger) == (PARTIAL, ["a", "mailed-1", "b"])
    assert run["error"].startswith("result_stale: mail ran before")
    assert machine.melra("log", "verify")["ok"]


def test_a_batch_whose_first_change_fails_halfway_is_undone(machine):
    run = machine.run(each(["1"], effect("row", exit="${{ item }}")), undo("each"), exit=2)
    assert (statuses(run)["undo-each"], machine.ledger) == ("compensated", ["row", "undo-each"])
