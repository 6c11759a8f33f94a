"""Real type checkers find in a user's module exactly the errors that it is marked with."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import melra

SAMPLE = Path(__file__).with_name("sample.py").read_text()
WRONG = {n for n, line in enumerate(SAMPLE.splitlines(), 1) if line.endswith("  # wrong")}
ROOT = Path(melra.__file__).parent.parent


def check(folder, *command):
    (folder / "sample.py").write_text(SAMPLE)
    command = [sys.executable, "-m", *command, "sample.py"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stdout


@pytest.mark.long
def test_strict_mypy_sees_the_signatures(tmp_path):
    (tmp_path / "mypy.ini").write_text(f"[mypy]\nmypy_path = {ROOT}\nfollow_imports = silent\n")
    printed = check(tmp_path, "mypy", "--strict")
    assert set(map(int, re.findall(r"sample\.py:(\d+): error", printed))) == WRONG, printed


def test_strict_pyright_sees_the_signatures(tmp_path):
    settings = {"typeCheckingMode": "strict", "extraPaths": [str(ROOT)]}
    (tmp_path / "pyrightconfig.json").write_text(json.dumps(settings))
    printed = check(tmp_path, "basedpyright", "--outputjson", "--pythonpath", sys.executable)
    found = json.loads(printed)["generalDiagnostics"]
    lines = {each["range"]["start"]["line"] + 1: each["message"] for each in found}
    assert {line: message for line, message in lines.items() if line not in WRONG} == {}
    assert set(lines) == WRONG
