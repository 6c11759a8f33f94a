import time

from tests.dataflow.flows import echo, error_of, run_with, step
from tests.engine.harness import DONE, clock_moved, missing_file
from tests.support.documents import effect, typed
from tests.support.machine import statuses, until

HOUR_MS = 3_600_000
NAP = typed("nap", "sleep", durationMs=HOUR_MS), step("a", effect("a"), "nap")
ASK = typed("ask", "human_input", prompt="Go?", timeoutMs=HOUR_MS)


def test_run_waits_for_a_sleep_whose_length_is_a_result(machine):
    nap = typed("nap", "sleep", durationMs="${{ from_json(nodes.a.result.stdout) }}")
    began = time.monotonic()
    assert machine.run(step("a", echo("300")), nap)["status"] == DONE
    assert time.monotonic() - began >= 0.3


def test_a_time_that_has_passed_is_no_wait(machine):
    nap = typed("nap", "sleep", until="${{ nodes.a.result.stdout }}")
    assert machine.run(step("a", echo("-n", "2001-01-01T00:00:00+02:00")), nap)["status"] == DONE


def test_until_takes_a_unix_time(machine):
    run = run_with(machine, ["--no-wait"], typed("nap", "sleep", until="${{ `4102444800` }}"))
    assert run["wakeAt"].startswith("2100-01-01T00:00:00")


def test_no_wait_and_advance_leave_a_sleep_and_unrelated_work_goes_on(machine):
    run = run_with(machine, ["--yes", "--no-wait"], *NAP, step("b", effect("b")))
    advanced = machine.melra("workflow", "advance", run["id"], "--yes")["run"]
    assert (advanced["status"], advanced["wakeAt"]) == ("running", run["wakeAt"])
    assert machine.ledger == ["b"]
    with clock_moved(2):
        assert machine.resume(run["id"])["status"] == DONE


def test_a_sleep_keeps_its_time_across_a_kill(machine):
    run_id = machine.plan(*NAP)
    process = machine.spawn("workflow", "resume", run_id, "--yes")
    wake_at = until(lambda: machine.inspect(run_id).get("wakeAt"))
    process.kill()
    process.communicate()
    assert machine.resume(run_id, "--no-wait")["wakeAt"] == wake_at
    with clock_moved(2):
        machine.resume(run_id)
    assert machine.ledger == ["a"]


def test_a_pause_and_a_cancel_end_the_wait_of_a_live_owner(machine):
    run_id = machine.plan(*NAP)
    for command, status, exit in (("pause", "paused", 5), ("cancel", "cancelled", 2)):
        process = machine.spawn("workflow", "resume", run_id, "--yes")
        until(lambda: (run := machine.inspect(run_id))["status"] == "running" and "wakeAt" in run)
        machine.melra("workflow", command, run_id)
        assert f'"{status}"' in process.communicate(timeout=60)[0]
        assert process.returncode == exit
    assert machine.ledger == []


def test_a_failure_ends_a_sleep(machine):
    run = machine.run(*NAP, step("b", missing_file()), exit=2)
    assert (run["status"], statuses(run)["nap"]) == ("failed", "cancelled")


def test_an_answer_in_time_is_a_result(machine):
    run = machine.run(ASK, step("a", effect("${{ nodes.ask.result.value }}")), exit=4)
    machine.resume(run["id"], "--input", "ask=yes")
    with clock_moved(2):
        assert machine.resume(run["id"])["status"] == DONE
    assert machine.ledger == ["yes"]


def test_a_timeout_fails_the_question_and_a_retry_asks_again(machine):
    run_id = machine.run(ASK, exit=4)["id"]
    with clock_moved(2):
        late = machine.code("workflow", "resume", run_id, "--input", "ask=yes")
        assert late == "workflow_input_too_late"
        assert error_of(machine.resume(run_id, exit=2), "ask").startswith("timed_out")
        machine.melra("workflow", "retry", run_id, exit=4)
        assert machine.resume(run_id, "--input", "ask=yes")["status"] == DONE


def test_a_tolerated_timeout_allows_a_default_answer(machine):
    use = step("a", effect("${{ nodes.ask.result.value || 'default' }}"), after=["ask"])
    run_id = machine.run({**ASK, "onFailure": "continue"}, use, exit=4)["id"]
    with clock_moved(2):
        assert machine.resume(run_id, exit=2)["status"] == "partially_complete"
    assert machine.ledger == ["default"]


def test_an_early_answer_outlasts_the_resolving_of_its_prompt(machine):
    ask = {**ASK, "prompt": "Ship ${{ nodes.a.result.stdout }}?", "choices": ["yes"]}
    run_id = machine.plan(step("a", echo("v1")), ask)
    assert "prompt" not in machine.inspect(run_id)["nodes"]["ask"]
    assert machine.resume(run_id, "--input", "ask=yes")["status"] == DONE
