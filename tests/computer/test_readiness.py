"""A machine that lacks something says what, and how to get it."""

import os

import pytest

import melra
from melra import extras
from melra.effects.computer import readiness
from tests.computer.desk import HEIGHT, WIDTH, button, computer, frozen, prepare_driver
from tests.support.machine import require


def lacks(report):
    return {each["part"]: each["code"] for each in report["missing"]}


def test_a_whole_desktop_lacks_nothing(bench, desk):
    require("tesseract", "tesseract-ocr")

    report = bench.perform(computer("capabilities"))

    assert (report["available"], report["width"], report["height"]) == (True, WIDTH, HEIGHT)
    assert (report["missing"], report["sources"]) == ([], ["accessibility", "ocr"])
    assert len(report["actions"]) == 9


@pytest.mark.parametrize(
    ("variables", "code", "remedy"),
    [
        ({}, "display_missing", "xvfb-run"),
        ({"DISPLAY": "nonsense", "WAYLAND_DISPLAY": "w"}, "wayland_unsupported", "X11 session"),
        ({"DISPLAY": "nonsense"}, "display_unreachable", "check DISPLAY"),
    ],
)
def test_with_no_display_only_capabilities_succeeds(machine, variables, code, remedy):
    machine.env |= variables

    report = machine.task(computer("capabilities"))["output"]
    task = machine.task(computer("key", key="ENTER"), "--yes", exit=2)["task"]

    assert (report["available"], report["actions"]) == (False, ["capabilities"])
    assert lacks(report)["display"] == code
    assert task["status"] == "failed"
    assert code in str(task["error"])
    assert remedy in str(task["error"])
    with melra.Engine(machine.home) as engine:
        attempts = (
            engine._embedding.runtime.journal.stream(task["id"]).state.task(task["id"]).attempts
        )
    assert attempts == (code == "display_unreachable")


def test_without_the_extra_the_install_command_is_given(machine, monkeypatch):
    monkeypatch.setitem(extras._MODULES, "computer", ("a_module_that_is_not_installed",))

    report = machine.task(computer("capabilities"))["output"]
    refusal = machine.error("run", "--request", machine.save(computer("screenshot")))

    assert lacks(report)["extra"] == "extra_missing"
    assert "pip install '.[computer]'" in refusal


def test_without_a_tree_or_tesseract_nothing_can_be_read(bench, panel, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", f"unix:path={tmp_path}/no-bus")

    report = readiness.report(60)
    looking = bench.failure(computer("inspect")).fault
    clicking = bench.failure(computer("click", target=button("Save"))).fault

    assert lacks(report) == {"ocr": "ocr_missing", "accessibility": "accessibility_missing"}
    assert "click" in report["actions"]
    assert "inspect" not in report["actions"]
    assert "apt-get install tesseract-ocr" in looking.message
    assert "tesseract" in clicking.message


def test_ocr_runs_nothing_from_the_workspace_and_no_child_gets_a_secret(
    bench, panel, monkeypatch, tmp_path_factory
):
    system = tmp_path_factory.mktemp("system")
    for folder in (bench.work, system):
        (folder / "tesseract").write_text(f"#!/bin/sh\nenv > {folder}/seen")
        (folder / "tesseract").chmod(0o700)
    monkeypatch.setenv("PATH", f"{bench.work}:{system}:{os.environ['PATH']}")
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", f"unix:path={system}/no-bus")
    monkeypatch.setenv("PROVIDER_TOKEN", "hush")
    prepare_driver(monkeypatch, "ocr", "import os; assert 'PROVIDER_TOKEN' not in os.environ")

    bench.perform(computer("inspect"))

    assert not (bench.work / "seen").exists()
    seen = (system / "seen").read_text()
    assert ("hush" in seen, f"{bench.work}:" in seen) == (False, False)


def test_a_hung_display_is_reported(desk):
    with frozen(desk.server):
        report = readiness.report(0.3)

    assert (report["success"], lacks(report)["display"]) == (True, "timed_out")


def test_the_driver_imports_nothing_from_the_current_directory(bench, desk, monkeypatch):
    bench.make(**{"Xlib.py": "raise SystemExit"})
    monkeypatch.chdir(bench.work)
    monkeypatch.delenv("PYTHONPATH", raising=False)

    assert "Xlib.py" in os.listdir()
    assert readiness.report(60)["available"]
