"""Real type checkers find in a user's module exactly the errors that it is marked with."""

import json
import re
import subprocess
import sys

from tests.support.machine import ROOT

SAMPLE = """\
from pathlib import Path

import melra
from melra.client.types import Task

async def main() -> str:
    async with melra.MelraClient(workspace=Path("."), env={"A": "b"}) as client:
        planned = await client.plan({"goal": "look", "operation": {"kind": "system"}})
        task: Task = (await client.execute(planned["id"], planned.get("approval")))["task"]
        run = await client.plan_workflow({"name": "a"})
        approvals = [node["approval"] for node in run["nodes"].values() if "approval" in node]
        wave = await client.advance_workflow(run["id"], approvals, {"ask": "yes"})
        print(wave["events"][0]["sequence"] + 1, planned["contract"]["effect"])
        print(task["staus"])  # wrong
        print(task["status"] == "verified")  # wrong
        await client.control_workflow(run["id"], "stop")  # wrong
        await client.status(task)  # wrong
    return task["id"]
"""
WRONG = {n for n, line in enumerate(SAMPLE.splitlines(), 1) if line.endswith("  # wrong")}


def check(folder, *command):
    (folder / "sample.py").write_text(SAMPLE)
    command = [sys.executable, "-m", *command, "sample.py"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


def test_strict_mypy_sees_the_results(tmp_path):
    # The signatures need no dependency, and reading those would take ten times as long.
    settings = f"mypy_path = {ROOT}\nfollow_imports = silent\nno_site_packages = true"
    (tmp_path / "mypy.ini").write_text(f"[mypy]\n{settings}\n")
    printed = check(tmp_path, "mypy", "--strict")
    assert set(map(int, re.findall(r"sample\.py:(\d+): error", printed))) == WRONG, printed


def test_strict_pyright_sees_the_results(tmp_path):
    settings = {"typeCheckingMode": "strict", "extraPaths": [str(ROOT)]}
    (tmp_path / "pyrightconfig.json").write_text(json.dumps(settings))
    printed = check(tmp_path, "basedpyright", "--outputjson", "--pythonpath", sys.executable)
    found = json.loads(printed)["generalDiagnostics"]
    assert {each["range"]["start"]["line"] + 1 for each in found} == WRONG, printed
