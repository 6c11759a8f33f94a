"""Everything in `workflows/` runs."""

import json
import re
import subprocess
import sys

import pytest

from tests.support.machine import ROOT, phrase_for, require, statuses

WORKFLOWS = ROOT / "workflows"
RELEASE = WORKFLOWS / "release"


def test_the_demo_is_killed_and_repeats_nothing(machine):
    done = machine.call(WORKFLOWS / "demo.py", program=[sys.executable])
    assert done.returncode == 0, done.stdout + done.stderr
    assert "kill -9" in done.stdout
    assert "charged alpha\ncharged bravo\ncharged charlie\n" in done.stdout


def test_restart_safe_goes_one_wave_for_each_process(machine):
    run = machine.melra("workflow", "plan", WORKFLOWS / "restart-safe.json")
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


class Release:
    """The release pipeline, driven as far as its sign-off."""

    def __init__(self, machine):
        require("git")
        self.top = machine.root / "repositories"
        machine.call(RELEASE / "make_repository.py", self.top, program=[sys.executable], check=True)
        machine.env["MELRA_WORKSPACE"] = str(self.top / "project")
        machine.env["MELRA_POLICY"] = str(self.top / "policy.json")
        self.id = machine.melra("workflow", "run", RELEASE / "release.json", exit=4)["id"]
        run = machine.melra("workflow", "resume", self.id, "--input", "ask-tests=yes", exit=3)
        self.sign_off = run["nodes"]["sign-off"]

    def tags(self, repository):
        argv = ["git", "-C", self.top / repository, "tag"]
        return subprocess.run(argv, capture_output=True, text=True, check=True).stdout.split()


@pytest.fixture
def release(machine):
    return Release(machine)


def test_a_release_is_pushed_only_after_its_sign_off(machine, release):
    assert (release.tags("project"), release.tags("origin.git")) == (["v1.0.0"], [])
    run = machine.melra(
        "workflow", "resume", release.id, "--approval", phrase_for(release.sign_off)
    )
    assert (run["status"], statuses(run)["untag"]) == ("verified_complete", "skipped")
    assert release.tags("origin.git") == ["v1.0.0"]


@pytest.mark.parametrize("trouble", ["rejected", "origin is gone"])
def test_a_release_that_does_not_go_out_is_rolled_back(machine, release, trouble):
    task_id = release.sign_off["approval"]["taskId"]
    if trouble == "rejected":
        machine.melra("reject", task_id)
    else:
        (release.top / "origin.git").rename(release.top / "moved.git")
        machine.melra("approve", task_id)
    run = machine.melra("workflow", "resume", release.id, exit=2)
    assert (run["status"], statuses(run)["untag"]) == ("failed", "compensated")
    assert release.tags("project") == []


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


def test_the_fan_out_charges_everyone_once_despite_a_lost_reply(machine):
    run, ledger = shop_example(machine, "fan-out")
    charged = [json.loads(line.removeprefix("POST /payments"))["customer"] for line in ledger]
    assert sorted(charged) == ["alpha", "bravo", "charlie"]
    assert run["outputs"] == {"charged": 49.75}
