"""The smaller definitions in `workflows/` run. The three that are killed are in tests/examples."""

import json
import re
import sys

import pytest

from tests.support.machine import ROOT, phrase_for

WORKFLOWS = ROOT / "workflows"


def test_the_demo_is_killed_and_repeats_nothing(machine):
    done = machine.call(WORKFLOWS / "demo.py", program=[sys.executable])
    assert done.returncode == 0, done.stdout + done.stderr
    assert "kill -9" in done.stdout
    assert "charged alpha\ncharged bravo\ncharged charlie\n" in done.stdout


def test_restart_safe_goes_one_wave_for_each_process(machine):
    run = machine.melra("workflow", "plan", WORKFLOWS / "restart-safe.yaml")
    seen = [run["status"]]
    for code in (0, 3, 0, 0):
        write = run["nodes"]["write"]
        flags = ["--approval", phrase_for(write)] if "approval" in write else []
        run = machine.melra("workflow", "advance", run["id"], *flags, exit=code)["run"]
        seen.append(run["status"])
    assert seen == ["planned", "running", "awaiting_approval", "running", "verified_complete"]
    assert (machine.work / "report.txt").read_text() == "Written once.\n"


def test_review_waits_for_the_editor_and_loops_three_times(machine):
    run = machine.melra("workflow", "run", WORKFLOWS / "review.json", "--yes", exit=4)
    (machine.work / "drafts" / "signed-off").touch()
    run = machine.resume(run["id"], "--input", "proofread=done")
    assert run["nodes"]["print"]["iterations"] == 3
    assert (machine.work / "copies.txt").read_text() == "xxx"


def shop_example(machine, *args, exit=0):
    """The run, and the changes that the shop itself says it made."""
    done = machine.call(WORKFLOWS / "http" / "run.py", *args, program=[sys.executable])
    assert done.returncode == exit, done.stdout + done.stderr
    ledger = done.stderr.partition("The shop's own ledger:")[2].strip().splitlines()
    return json.loads(done.stdout), [line.strip() for line in ledger]


def test_an_order_is_verified_by_a_second_request(machine):
    run, ledger = shop_example(machine, "order", "--set", "item=kettle")
    assert ledger == ['POST /orders {"item": "kettle"}']
    assert len(run["outputs"]["orderId"]) == 8


@pytest.mark.parametrize(
    ("options", "exit", "then"),
    [
        ((), 2, ["DELETE /payments", "DELETE /orders"]),
        (("--set", "to=Lisbon"), 0, ["POST /shipments"]),
    ],
)
def test_the_saga_ships_or_is_undone_last_first(machine, options, exit, then):
    run, ledger = shop_example(machine, "saga", *options, exit=exit)
    assert run["status"] == ("failed" if exit else "verified_complete")
    changes = [re.match(r"\w+ /\w+", line)[0] for line in ledger]
    assert changes == ["POST /orders", "POST /payments", *then]
