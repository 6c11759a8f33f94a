"""A private desktop with `panel.py` on it, and the adapter aimed at that."""

import json
import os
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from Xlib import X
from Xlib.display import Display
from Xlib.ext import xtest

from melra.effects.computer import link
from tests.support.documents import request
from tests.support.machine import until
from workflows.computer.desktop import OF_THE_REAL_DESKTOP, Desktop, what_is_missing

WIDTH, HEIGHT = 800, 600
# Two points on the pad of a panel that is at its usual place.
ON_PAD = {"coordinateSpace": "pixel", "x": 40, "y": 230}
ACROSS_PAD = ON_PAD | {"toX": 190, "toY": 330}
NOTE = {"role": "text_field", "name": "Note"}
HELD = X.Button1Mask | X.ShiftMask


def computer(action, *evidence, **fields):
    # The default would make these speed tests on a busy machine.
    operation = {"kind": "computer", "action": action, "timeoutMs": 60_000, **fields}
    return request(operation, *evidence)


def button(name):
    return {"role": "button", "name": name}


class Panel:
    def __init__(self, desktop, title="Panel", x=10, y=10, **variables):
        self.process = desktop.open(Path(__file__).with_name("panel.py"), title, x, y, **variables)

    def order(self, order):
        print(order, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    @property
    def received(self):
        return self.order("report")["received"]

    @property
    def note(self):
        return self.order("report")["note"]

    def activate(self):
        until(lambda: self.order("present")["active"])


class Desk(Desktop):
    """`x` is the test's own connection, for what a person would do or see."""

    def __init__(self):
        if missing := what_is_missing():
            pytest.skip(missing)
        super().__init__(WIDTH, HEIGHT)
        self.x = Display(self.variables["DISPLAY"])
        self.root = self.x.screen().root

    def enter(self, monkeypatch):
        for name, value in self.variables.items():
            monkeypatch.setenv(name, value)
        return self

    @property
    def pointer(self):
        found = self.root.query_pointer()
        return found.root_x, found.root_y

    @property
    def state(self):
        return self.root.query_pointer().mask

    @property
    def keyboard_layout(self):
        return [list(row) for row in self.x.get_keyboard_mapping(8, 248)]

    @property
    def holds_anything(self):
        return bool(self.state & HELD) or any(self.x.query_keymap())

    def take_events(self):
        self.x.sync()
        return [self.x.next_event() for _ in range(self.x.pending_events())]

    def send(self, kind, detail):
        xtest.fake_input(self.x, kind, detail)
        self.x.sync()

    def tap(self, keycode):
        self.send(X.KeyPress, keycode)
        self.send(X.KeyRelease, keycode)


def leave_the_real_desktop(monkeypatch, folder):
    for name in ("DISPLAY", *OF_THE_REAL_DESKTOP):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", f"unix:path={folder}/no-bus")


def prepare_driver(monkeypatch, module, statement):
    """Drivers run `statement` first, with that module of theirs and `main` imported."""
    imports = f"from melra.effects.computer.driver import __main__ as main, {module}"
    code = f"import functools; {imports}; {statement}; main.main()"
    monkeypatch.setattr(link, "_COMMAND", (sys.executable, "-c", code))


@contextmanager
def frozen(process):
    os.kill(process.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(process.pid, signal.SIGCONT)
