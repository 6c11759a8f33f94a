"""Each problem is planted, found, and mended by the very command that the doctor gives."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.documents import info
from tests.support.machine import MELRA, ROOT, require


def found(machine, name, exit=0, **options):
    report = machine.melra("doctor", exit=exit, **options)
    assert report["ready"] == (exit == 0)
    assert all(("fix" in each) == (each["status"] != "ok") for each in report["checks"])
    return next(each for each in report["checks"] if each["name"] == name)


def mend(machine, check):
    assert machine.call("-c", check["fix"], program=["sh"]).returncode == 0


def test_a_new_installation_is_ready_and_is_left_untouched(machine):
    report = machine.melra("doctor")
    statuses = {each["name"]: each["status"] for each in report["checks"]}
    sound = "python sqlite mode store policy workspace sandbox server".split()  # noqa: SIM905
    assert {statuses[name] for name in sound} == {"ok"}
    assert "DISPLAY is not set" in found(machine, "desktop")["detail"]
    assert not machine.home.exists()
    assert [path.name for path in machine.work.iterdir()] == ["effect.py"]


def test_protections_are_read_from_the_kernel_inside_the_sandbox_and_outside(machine):
    machine.task(info())
    held = machine.melra("doctor")["protections"]
    sure = dict.fromkeys(["noCapabilities", "noNewPrivileges", "readOnlyRoot", "homeHidden"], True)
    assert held["commands"].items() >= sure.items()
    assert not held["process"]["readOnlyRoot"]
    boxed = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--cap-drop", "ALL", "--bind"]
    boxed += [str(machine.root)] * 2
    machine.policy(sandbox="off")
    held = machine.melra("doctor", program=[*boxed, *MELRA])["protections"]
    assert held["process"].items() >= sure.items() - {("homeHidden", True)}
    assert "commands" not in held


@pytest.mark.parametrize(
    ("name", "path", "mode", "exit"),
    [
        ("key", "home/payload.key", 0o644, 2),
        ("policy", "policy.json", 0o666, 2),
    ],
)
def test_a_file_that_is_open_to_others_is_found_and_mended(machine, name, path, mode, exit):
    machine.policy()
    machine.task(info())
    (machine.root / path).chmod(mode)
    mend(machine, found(machine, name, exit))
    assert found(machine, name)["status"] == "ok"


def test_a_lost_key_is_found_and_never_replaced(machine):
    machine.task(info())
    key = (machine.home / "payload.key").rename(machine.root / "payload.key")
    check = found(machine, "key", exit=2)
    assert "payload_key_missing" in check["detail"]
    mend(machine, {"fix": check["fix"].replace("/your/copy/of", str(key.parent))})
    assert found(machine, "key")["status"] == "ok"


@pytest.mark.parametrize(
    ("variable", "value", "name", "fix"),
    [
        ("MELRA_MODE", "strict", "settings", "unset MELRA_MODE"),
        ("MELRA_WORKSPACE", "absent", "workspace", "export MELRA_WORKSPACE="),
        ("MELRA_POLICY", "effect.py", "policy", "EDITOR"),
        ("MELRA_HOME", "effect.py", "home", "export MELRA_HOME="),
        ("MELRA_BROWSER", "absent", "browser", "unset MELRA_BROWSER"),
    ],
)
def test_a_bad_setting_is_a_finding_and_not_an_error(machine, variable, value, name, fix):
    machine.env[variable] = value
    assert fix in found(machine, name, exit=2)["fix"]


def test_a_missing_sandbox_fails_only_where_one_is_required(machine):
    machine.env["PATH"] = str(Path(sys.executable).parent)
    assert found(machine, "sandbox")["fix"] == "sudo apt-get install bubblewrap"
    machine.env["MELRA_MODE"] = "enforced"
    assert found(machine, "sandbox", exit=2)["status"] == "fail"


def test_a_workspace_that_holds_the_engine_or_the_users_files_is_named(machine):
    machine.env["MELRA_WORKSPACE"] = str(machine.root)
    assert "all of your files" in found(machine, "workspace")["detail"]
    machine.env |= {"MELRA_WORKSPACE": str(ROOT), "MELRA_MODE": "enforced"}
    assert "change the engine" in found(machine, "workspace", exit=2)["detail"]


def test_an_agent_app_is_pointed_here_by_the_command_that_is_given(machine):
    (machine.root / ".cursor").mkdir()
    check = found(machine, "cursor")
    assert "has no entry" in check["detail"]
    mend(machine, check)
    assert "points here" in found(machine, "cursor")["detail"]
    machine.env["MELRA_HOME"] += "-2"
    assert "another home" in found(machine, "cursor")["detail"]
    (machine.root / ".cursor" / "mcp.json").write_text("{")
    assert "EDITOR" in found(machine, "cursor")["fix"]


def test_a_workspace_in_the_home_is_the_only_thing_blamed(machine):
    machine.task(info())
    machine.env["MELRA_WORKSPACE"] = str(machine.home)
    checks = machine.melra("doctor", exit=2)["checks"]
    assert [each["name"] for each in checks if each["status"] == "fail"] == ["workspace"]


def test_the_systemd_unit_is_valid_and_its_command_is_ours(machine):
    require("systemd-analyze", "systemd")
    text = (ROOT / "docs" / "deploy" / "melra.service").read_text()
    text = text.replace("/opt/melra/bin/python", sys.executable)

    def verify(unit):
        (path := machine.root / "melra.service").write_text(unit)
        argv = ["systemd-analyze", "verify", "--man=no", path]
        done = subprocess.run(argv, capture_output=True, text=True, env={"PATH": os.defpath})
        return done.returncode, [line for line in done.stderr.splitlines() if "melra" in line]

    assert verify(text) == (0, [])
    assert verify(text.replace("ProtectHome", "ProtectHouse"))[1]
    command = next(line for line in text.splitlines() if line.startswith("ExecStart="))
    assert machine.call("--help", program=command.partition("=")[2].split()).returncode == 0
