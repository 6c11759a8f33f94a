import json
import re

import pytest

from tests.dataflow.flows import error_of, step
from tests.engine.harness import DONE, witnessed
from tests.support.documents import effect, info, typed, undo
from tests.support.machine import last_task, statuses

HELD = effect("a", hold=True, **witnessed("a"))
READERS = {
    "request": [step("a", HELD), step("b", effect("${{ nodes.a.result.stdout }}"))],
    "when": [step("a", HELD), step("b", effect("given"), when="nodes.a.result.stdout == 'given'")],
    "previous": [typed("a", "parallel", branches=[[HELD, effect("${{ previous.stdout }}")]])],
    "results": [
        typed("a", "for_each", items="`[1]`", body=[HELD]),
        typed("b", "for_each", items="nodes.a.result.results", body=[effect("${{ item.stdout }}")]),
    ],
}


@pytest.mark.parametrize("nodes", READERS.values(), ids=READERS)
def test_what_reads_a_lost_result_is_parked_until_a_person_supplies_it(machine, nodes):
    run_id, reader = machine.plan(*nodes), nodes[-1]["id"]
    machine.kill_during(run_id, "a")
    run = machine.resume(run_id, exit=2)
    assert (run["status"], machine.ledger) == ("recovery_required", ["a"])
    assert re.match("result_lost: .* was lost; it reads `", error_of(run, reader))

    result = json.dumps({"stdout": "given"})
    machine.melra("resolve", last_task(run, "a"), "--as", "applied", "--result", result)
    assert machine.resume(run_id)["status"] == DONE
    assert machine.ledger == ["a", "given"]


@pytest.mark.parametrize("reader", ["request", "previous"])
def test_a_supplied_result_that_does_not_fit_is_asked_for_again(machine, reader):
    run_id = machine.plan(*READERS[reader], undo("a"))
    machine.kill_during(run_id, "a")
    supplying = ("resolve", last_task(machine.resume(run_id, exit=2), "a"), "--as", "applied")
    machine.melra(*supplying, "--result", '{"output": "given"}')
    run = machine.resume(run_id, exit=2)
    assert (run["status"], machine.ledger) == ("recovery_required", ["a"])
    assert re.search("will not do: .* has no stdout", error_of(run, READERS[reader][-1]["id"]))

    machine.melra(*supplying, "--result", '{"stdout": "given"}')
    assert (machine.resume(run_id)["status"], machine.ledger) == (DONE, ["a", "given"])


def test_a_slip_in_one_of_two_supplied_results_names_both(machine):
    both = effect("${{ join('-', [nodes.a.result.stdout, nodes.z.result.stdout]) }}")
    second = effect("z", hold=True, **witnessed("z"))
    run_id = machine.plan(step("a", HELD), step("z", second, dependsOn=["a"]), step("b", both))
    machine.kill_during(run_id, "a")
    machine.kill_during(run_id, "z")
    run = machine.resume(run_id, exit=2)
    supplying = {name: ("resolve", last_task(run, name), "--as", "applied") for name in "az"}
    machine.melra(*supplying["a"], "--result", '{"stdout": "x"}')
    machine.melra(*supplying["z"], "--result", '{"oops": "y"}')
    error = error_of(machine.resume(run_id, exit=2), "b")
    assert "the result supplied for a will not do" in error
    assert error.endswith(f"supplied for task {last_task(run, 'z')})")

    machine.melra(*supplying["z"], "--result", '{"stdout": "y"}')
    assert (machine.resume(run_id)["status"], machine.ledger) == (DONE, ["a", "z", "x-y"])


def test_a_supplied_result_is_not_blamed_for_another_nodes_fault(machine):
    reader = effect(
        "${{ nodes.a.result.stdout }}", fields={"cwd": "${{ nodes.z.result.release.nope }}"}
    )
    run_id = machine.plan(step("a", HELD), step("z", info()), step("b", reader))
    machine.kill_during(run_id, "a")
    lost = last_task(machine.resume(run_id, exit=2), "a")
    machine.melra("resolve", lost, "--as", "applied", "--result", '{"stdout": "given"}')
    assert machine.resume(run_id, exit=2)["status"] == "failed"


def test_a_status_is_never_lost_and_an_output_says_that_a_result_was(machine):
    nodes = step("a", HELD), step("b", effect("${{ nodes.a.status }}"))
    run_id = machine.plan(*nodes, outputs={"said": "nodes.a.result.stdout"})
    machine.kill_during(run_id, "a")
    run = machine.resume(run_id)
    assert (statuses(run), machine.ledger) == ({"a": DONE, "b": DONE}, ["a", DONE])
    assert last_task(run, "a") in run["outputErrors"]["said"]
    supplied = ("--as", "applied", "--result", '{"stdout": "given"}')
    machine.melra("resolve", last_task(run, "a"), *supplied)
    assert machine.resume(run_id)["outputs"] == {"said": "given"}
