"""A crash test: one undisturbed run, then a trial for each crash point."""

import os
import shutil
import signal
from collections.abc import Callable, Iterable, Sequence
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from melra.core.machines.run import ENDED, RunStatus
from melra.engine.boundaries import Boundary
from melra.engine.settings import Settings, real_path
from melra.errors import MelraError, UsageError
from melra.testing import report as explain
from melra.testing import trial, worlds
from melra.testing.copies import Folder, Original
from melra.testing.nursery import Nursery
from melra.testing.orders import CONTINUED, Ending, Order, Target
from melra.testing.points import CrashPoint
from melra.testing.report import CrashReport, note

DEFAULT_MAX_POINTS = 200
# These would lead a trial to the caller's own store.
_WITHHELD = ("MELRA_DATABASE_URL", "MELRA_PAYLOAD_KEY")
_OUTPUT_CHARS_SHOWN = 1000
_OVER = (*ENDED, CONTINUED)

Observe = Callable[[], object]
Track = Callable[[Sequence[CrashPoint]], Iterable[CrashPoint]]


@dataclass(frozen=True)
class _Trial:
    ending: Ending
    world: worlds.World
    was_killed: bool
    result_changed: bool


def run_trials(
    settings: Settings,
    target: Target,
    max_points: int,
    observe: Observe | None = None,
    track: Track = iter,
) -> CrashReport:
    if os.environ.get(trial.IN_TRIAL):
        message = "a trial imported code that starts a crash test; put that call in a function"
        raise UsageError("crashtest_nested", message)
    env = {name: value for name, value in os.environ.items() if name not in _WITHHELD}
    with TemporaryDirectory(prefix="melra-crashtest-", ignore_cleanup_errors=True) as scratch:
        original = Original(settings, root := real_path(Path(scratch)))
        with Nursery(f"{trial.__name__}:{trial.perform.__name__}", env) as nursery:
            return _compare(_Lab(nursery, original, root, target, observe), max_points, track)


def _compare(lab: "_Lab", max_points: int, track: Track) -> CrashReport:
    undisturbed = lab.run(None)
    _refuse_unless_ended(undisturbed.ending)
    points = undisturbed.ending.passed
    error = undisturbed.ending.error and ": ".join(undisturbed.ending.error)
    report, expectation = CrashReport(status=undisturbed.ending.status, error=error), None
    for point in track(_choose(points, max_points)):
        tried = lab.run(point)
        ending = tried.ending
        # The first point comes before any effect, so its trial shows what varies by itself.
        expectation = expectation or worlds.Expectation(undisturbed.world, tried.world)
        report.not_compared = expectation.not_compared
        if not tried.was_killed:
            continue
        report.crash_points += 1
        if ending.status == RunStatus.RECOVERY_REQUIRED:
            report.parked += 1
            for park in explain.explain_parks(point, ending):
                note(report.parks, park)
        elif ending.status not in _OVER:
            note(report.findings, explain.explain_stop(point, ending))
        else:
            report.completed += 1
            if tried.result_changed:
                note(report.findings, explain.explain_changed_result(point))
            elif difference := expectation.differences(tried.world):
                note(report.findings, explain.explain_difference(point, ending, difference))
    report.untried = len(points) - report.crash_points
    return report


def _choose(points: Sequence[CrashPoint], most: int) -> list[CrashPoint]:
    """The first, then those that show most, each kind spread evenly over the run."""
    chosen = dict.fromkeys(points[:1])
    for kind in (
        [point for point in points if point.boundary == Boundary.AFTER_DISPATCH],
        [point for point in points if point.boundary == Boundary.BEFORE_DISPATCH],
        [point for point in points if point.node is None],
        points,
    ):
        left = [point for point in kind if point not in chosen]
        room = min(len(left), most - len(chosen))
        chosen |= dict.fromkeys(left[n * len(left) // room] for n in range(room))
    return [point for point in points if point in chosen]


def _refuse_unless_ended(ending: Ending) -> None:
    if ending.status in _OVER:
        if ending.unsent:
            message = f"no run waited for a message on {ending.unsent[0]!r}"
            raise UsageError("crashtest_message_unused", f"{message}; mend its topic, or drop it")
        return
    if ending.error and ending.status != RunStatus.RECOVERY_REQUIRED:
        raise MelraError(ending.error[0], f"with no crash at all: {ending.error[1]}")
    remedies = {
        RunStatus.AWAITING_APPROVAL.value: "Add --yes",
        RunStatus.AWAITING_INPUT.value: (
            "Answer with --input name=value or answers=, or send with --message topic=value or "
            "messages="
        ),
    }
    why = "".join(f": {each.why}" for each in ending.interrupted[:1])
    raise UsageError(
        "crashtest_run_waits",
        f"with no crash at all, the run is {ending.status} at {', '.join(ending.waits)}{why}. "
        f"{remedies.get(ending.status, 'Mend that first')}",
    )


@dataclass
class _Lab:
    nursery: Nursery
    original: Original
    scratch: Path
    target: Target
    observe: Observe | None
    trials: int = 0

    def run(self, fatal: CrashPoint | None) -> _Trial:
        self.trials += 1
        folder = Folder(self.scratch / f"trial-{self.trials}")
        self.original.copy_to(folder)
        code = self._call(folder, fatal)
        if was_killed := fatal is not None and code == -signal.SIGKILL:
            code = self._call(folder, None)
        ending = _ending(folder, code)
        facts: dict[str, Any] = {worlds.STATUS: ending.status, worlds.RESULT: ending.result}
        for name, child in ending.children.items():
            facts |= {f"the status of {name}": child.status, f"the result of {name}": child.result}
        if self.observe:
            with chdir(folder.work):
                facts[worlds.OBSERVED] = self.observe()
        changed = _has_changed_its_result(folder, ending)
        world = worlds.survey(folder, facts)
        shutil.rmtree(folder.root, ignore_errors=True)
        return _Trial(ending, world, was_killed, changed)

    def _call(self, folder: Folder, fatal: CrashPoint | None) -> int:
        order = Order(self.target, str(self.original.workspace), str(folder.root), fatal)
        return self.nursery.call(msgspec.to_builtins(order), folder.output)


def _has_changed_its_result(folder: Folder, ending: Ending) -> bool:
    if not folder.unrecorded_result.exists():
        return False
    name, earlier = msgspec.json.decode(folder.unrecorded_result.read_bytes())
    return bool(earlier != ending.children.get(name, ending).result)


def _ending(folder: Folder, code: int) -> Ending:
    if folder.ending.exists():
        return msgspec.json.decode(folder.ending.read_bytes(), type=Ending)
    printed = folder.output.read_text(errors="replace").strip().rpartition("\n")[2]
    message = f"its process ended with code {code}: {printed[-_OUTPUT_CHARS_SHOWN:] or 'no output'}"
    return Ending(error=("crashtest_process_ended", message))
