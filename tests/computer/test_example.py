import json
import sys

import pytest

from tests.support.machine import ROOT
from workflows.computer.desktop import what_is_missing


def test_the_guest_book_is_signed_once_on_a_desktop_of_its_own(machine):
    if missing := what_is_missing():
        pytest.skip(missing)
    machine.env |= {"DISPLAY": "nonsense", "WAYLAND_DISPLAY": "nonsense"}

    done = machine.call(ROOT / "workflows/computer/run.py", program=[sys.executable])

    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout)["outputs"]["greeting"] == "Welcome, Zoë Ångström"
    assert done.stderr.endswith("guest book:\n  Zoë Ångström\n")
    assert (machine.work / "guestbook.png").read_bytes().startswith(b"\x89PNG")
