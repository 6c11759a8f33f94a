"""`melra crashtest`, as a real process."""

import json
import os
import shutil

import pytest

from tests.support.documents import command, definition, node, request
from tests.support.machine import until
from tests.testing import flows

LEAKY = """
import json, os, pathlib, melra

@melra.idempotent
def look() -> None:
    policy = json.loads(pathlib.Path(os.environ["MELRA_POLICY"]).read_text())
    assert policy == {"version": "mine"}
    assert pathlib.Path(__file__).parent == pathlib.Path.cwd()
    print("chatter")

@melra.workflow
def flow() -> None:
    look()
"""
UNCHECKED = """
import melra

@melra.mutation(name="unseen")
def unseen() -> None:
    pass
"""
HALFWAY = "import sys; open('begun', 'w'); open('ledger', 'a').write('x\\n')"


@pytest.fixture
def app(machine):
    shutil.copy(flows.__file__, machine.work / "flows.py")
    return "flows.py"


def test_off_a_terminal_it_runs_nothing_without_leave_which_yes_is_not(machine, app):
    machine.env["REMOTE"] = str(remote := machine.root / "remote")
    (machine.work / "loud.py").write_text(f"open({str(remote)!r}, 'w')")
    assert "--real-effects" in machine.error("crashtest", "loud.py:flow", "--yes", "--app", "loud")
    assert not remote.exists()


def test_setup_is_leave_enough_and_runs_in_every_process(machine, app):
    machine.env["REMOTE"] = str(remote := machine.root / "remote")
    flags = ("--set", "step=appends", "--setup", "flows:install_remote", "--max-points", 2)
    report = machine.melra("crashtest", f"{app}:one", *flags)
    # Undisturbed, killed before anything, and killed after the effect and so repeated.
    assert (report["crashPoints"], remote.read_text().split()) == (2, ["a"] * 4)


def test_a_finding_exits_2_and_leaves_the_workspace_and_the_home_alone(machine, app):
    before = sorted(os.listdir(machine.work))
    flags = ("--set", "step=denies", "--real-effects", "--max-points", 2)
    (finding,) = machine.melra("crashtest", f"{app}:one", *flags, exit=2)["findings"]
    assert set(finding) == {"kind", "node", "crashPoint", "detail"}
    assert finding["crashPoint"] == "after dispatch in denies#1"
    assert sorted(os.listdir(machine.work)) == before
    assert not machine.home.exists()


def test_a_trial_runs_the_copied_code_under_the_policy_without_its_credentials(machine):
    secret = {"source": {"env": "KEY"}, "inject": {"header": "X-Key"}, "hosts": ["example.test"]}
    machine.policy(version="mine", credentials={"api": secret})
    (machine.work / "leaky.py").write_text(LEAKY)
    report = machine.melra("crashtest", "leaky.py:flow", "--real-effects", "--max-points", 3)
    assert (report["completed"], report["findings"]) == (3, [])
    machine.policy(mutations="deny")
    (machine.work / "write.json").write_text(json.dumps(definition(_halfway())))
    assert "mutations_disabled" in machine.error("crashtest", "write.json", "--real-effects")


@pytest.mark.long
def test_a_definition_needs_yes_and_parks_only_where_nothing_shows_the_effect(machine):
    # A command's supervisor keeps its outcome through a kill. A step has nothing of the kind.
    path = machine.save(definition(_halfway()))
    assert "--yes" in machine.error("crashtest", path, "--real-effects")
    report = machine.melra("crashtest", path, "--real-effects", "--yes")
    assert (report["completed"], report["findings"]) == (report["crashPoints"], [])
    (machine.work / "steps.py").write_text(UNCHECKED)
    call = request({"kind": "python", "action": "call", "function": "unseen"})
    path = machine.save(definition(node("call", call)))
    report = machine.melra("crashtest", path, "--real-effects", "--yes", "--app", "steps.py")
    assert (report["parked"] > 0, report["findings"]) == (True, [])


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["flows.py:nothing"], "flows.py:one"),
        (["absent.json"], "absent.json"),
        (["flows.py:one"], "it takes step"),
        (["flows.py:fans_out", "--setup", "flows"], "module:function"),
        (["flows.py:fans_out", "--setup", "flows:absent"], "no function 'absent'"),
        (["flows.py:fans_out", "--setup", "absent:install"], "importing absent failed"),
    ],
)
def test_bad_input_names_the_remedy(machine, app, arguments, says):
    assert says in machine.error("crashtest", *arguments, "--real-effects")


def _halfway():
    return node("halfway", command("python3", "-c", HALFWAY))


def test_fakes_reach_a_file_that_setup_imported_under_another_name(machine):
    (machine.work / "shop").mkdir()
    shutil.copy(flows.__file__, machine.work / "shop" / "flows.py")
    machine.env["REMOTE"] = str(remote := machine.root / "remote")
    flags = ("--set", "step=appends", "--setup", "shop.flows:install_remote", "--max-points", 2)
    machine.melra("crashtest", "shop/flows.py:one", *flags)
    assert remote.read_text().split() == ["a"] * 4


def test_sigterm_leaves_no_copy_behind(machine, app):
    machine.env["TMPDIR"] = str(scratch := machine.root / "scratch")
    scratch.mkdir()
    testing = machine.spawn("crashtest", f"{app}:fans_out", "--real-effects")
    until(lambda: list(scratch.glob("*/trial-*")))
    testing.terminate()
    assert "Traceback" not in testing.communicate()[1]
    assert (testing.returncode, os.listdir(scratch)) == (130, [])


def test_the_command_sends_messages_and_forks(machine):
    (machine.work / "app.py").write_text(
        "import melra\n"
        "@melra.workflow\n"
        "def listens(): return melra.receive('paid', returns=int).value + 1\n"
    )
    command = ("crashtest", "app.py:listens", "--real-effects", "--max-points", 2)
    report = machine.melra(*command, "--message", "paid=41", "--fork-at", "melra.receive#1")
    assert (report["status"], report["completed"]) == ("verified_complete", 2)
    assert "--fork-at" in machine.error(*command, "--repeat", "x")
