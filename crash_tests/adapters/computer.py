"""Input to a real application, which keeps the ledger itself."""

import json
import os
from contextlib import closing, contextmanager
from enum import StrEnum
from pathlib import Path

from crash_tests.tally import Breach
from crash_tests.world.effects import effect_of
from crash_tests.world.ledger import Entry
from crash_tests.world.workflows import Stage, Workflow
from melra.core.machines.task import TaskStatus
from melra.disk import FileLock
from melra.effects.computer.gestures import lock_path
from melra.effects.computer.link import Driver
from tests.support.documents import definition, exists, node, request
from workflows.computer.desktop import OF_THE_REAL_DESKTOP, Desktop, what_is_missing

TEXT = "A語é"  # a key with Shift, and two that must be borrowed
_DRIVER_ENDS_SECONDS = 30


class Moment(StrEnum):
    BEFORE_CLICKING = "before clicking"
    AFTER_CLICKING = "after clicking"
    AFTER_BUTTON = "after pressing or releasing the button"
    AFTER_CHARACTER = "after typing a character"
    BEFORE_KEY = "before pressing a key"
    AFTER_KEY = "after pressing a key"
    AFTER_NOTCH = "after turning the wheel"


_PROBED_ORDERS = {
    "click": (Moment.BEFORE_CLICKING, Moment.AFTER_CLICKING),
    "button": (None, Moment.AFTER_BUTTON),
    "write": (None, Moment.AFTER_CHARACTER),
    "key": (Moment.BEFORE_KEY, Moment.AFTER_KEY),
    "wheel": (None, Moment.AFTER_NOTCH),
}


class Screen(Stage):
    """A desktop for each trial. One trial runs at a time in a process."""

    @contextmanager
    def set_up(self, site):
        from Xlib.display import Display

        if missing := what_is_missing():
            raise RuntimeError(f"the campaign `computer` {missing}")
        with Desktop(400, 400) as desktop:
            self._name = desktop.variables["DISPLAY"]
            self._application = desktop.open(Path(__file__).with_name("computer_app.py"), site.root)
            self.display = desktop.enter_context(closing(Display(self._name)))
            self._layout = self._keyboard_layout()
            (site.root / "desktop.json").write_text(json.dumps(desktop.variables))
            yield

    def enter(self, site, probes):
        for name in OF_THE_REAL_DESKTOP:
            os.environ.pop(name, None)
        os.environ |= json.loads((site.root / "desktop.json").read_text())
        for order, moments in _PROBED_ORDERS.items():
            setattr(Driver, order, _probed(getattr(Driver, order), probes, *moments))

    def let_effects_land(self, site):
        if site.home.exists():
            turn = FileLock.acquire(lock_path(site.home, self._name), _DRIVER_ENDS_SECONDS)
            assert turn, "a driver has outlived its engine"
            turn.close()
        print(file=self._application.stdin, flush=True)
        self._application.stdout.readline()

    def judge(self, site, state):
        if self.display.screen().root.query_pointer().mask or any(self.display.query_keymap()):
            yield Breach.BROKEN_RULE, "a button or a key was left held down"
        if self._keyboard_layout() != self._layout:
            yield Breach.BROKEN_RULE, "the keyboard's layout was left changed"

        typed = path.read_text("utf-8") if (path := site.root / "typed").exists() else ""
        if not TEXT.startswith(typed):
            yield Breach.DUPLICATE, f"{typed!r} was typed, in place of {TEXT!r}"
        # The operator calls it applied as soon as any of it has landed.
        resolved = site.ledger.count(Entry.PARKED)
        for task in state.tasks.values():
            is_verified = task.status is TaskStatus.VERIFIED_SUCCESS and task.id not in resolved
            if is_verified and effect_of(state, task) == "write" and typed != TEXT:
                yield Breach.FALSE_SUCCESS, f"only {typed!r} of {TEXT!r} was typed"

    def _keyboard_layout(self):
        return [list(row) for row in self.display.get_keyboard_mapping(8, 248)]


def _probed(order, probes, before, after):
    def probed(*args, **options):
        if before:
            probes.reach(before)
        order(*args, **options)
        probes.reach(after)

    return probed


def _step(effect, action, *depends_on, reconciled=False, **fields):
    operation = {"kind": "computer", "action": action, "timeoutMs": 60_000, **fields}
    reconciliation = [exists(f"{effect}.done")] * reconciled
    return node(effect, request(operation, goal=effect, reconciliation=reconciliation), *depends_on)


_PAD = {"role": "unknown", "name": "pad"}
SCREEN = Screen()
WORKFLOWS = [
    Workflow(
        "clicks",
        definition(
            _step("order", "click", target={"role": "button", "name": "order"}, reconciled=True),
            _step("pay", "click", "order", target={"role": "button", "name": "pay"}),
        ),
        "order pay",
        stage=SCREEN,
    ),
    Workflow(
        "typing",
        definition(
            _step("write", "type", target={"role": "text_field"}, text=TEXT),
            _step("submit", "key", "write", key="ENTER"),
        ),
        "write submit",
        stage=SCREEN,
    ),
    Workflow(
        "dragging",
        definition(
            _step("drag", "drag", target=_PAD, toX=0.7, toY=0.7),
            _step("scroll", "scroll", "drag", target=_PAD, deltaY=100),
        ),
        "drag scroll",
        stage=SCREEN,
    ),
]
