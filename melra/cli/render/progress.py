"""The lines of live progress. They always fit the screen."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress

from rich.console import Console
from rich.spinner import Spinner
from rich.text import Text

from melra.api.lookup import short
from melra.api.views.progress import Activity, Fan, Progress
from melra.cli.render.holdups import waiting
from melra.cli.render.screen import Piece, as_text, styled
from melra.core.machines.node import NodeStatus
from melra.core.machines.task import TaskStatus

_MAX_LINES = 14
_LINES_BESIDE_ROWS = 3  # the heading, the counts, and how many were left out
_MAX_NAME_CELLS = 32
_BAR_CELLS = 20

Row = tuple[str, list[Piece]]  # a node's name, and what is said of it


class Painter:
    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._is_plain = self._console.options.ascii_only
        self._spinner = Spinner("line" if self._is_plain else "dots", style="cyan", speed=0.32)

    def paint(self, progress: Progress, began_at: int, now: int) -> list[str]:
        """Lines with their colours, ready for the terminal."""
        columns, height = _size()
        most = max(1, min(_MAX_LINES, height - 2))
        rows = list(self._rows(progress, now))
        shown = rows[: max(0, most - _LINES_BESIDE_ROWS)]
        lines = [self._heading(progress, now - began_at), _counts(progress)]
        names = [as_text([name]) for name, _ in shown]
        width = min(max((name.cell_len for name in names), default=0), _MAX_NAME_CELLS)
        for name, (_, pieces) in zip(names, shown, strict=True):
            name.truncate(width, overflow="ellipsis", pad=True)
            lines.append(Text("  ") + name + as_text(["  ", *pieces]))
        if more := progress.unlisted + len(rows) - len(shown):
            lines.append(as_text([(f"  and {more:,} more", "dim")]))
        return [self._rendered(line, columns) for line in lines[:most]]

    def _heading(self, progress: Progress, elapsed_ms: int) -> Text:
        name = as_text([" ", (progress.name, "bold")])
        name.truncate(2 * _MAX_NAME_CELLS, overflow="ellipsis")
        rest = as_text(["  ", styled(progress.status), (f"  {duration(elapsed_ms)}", "dim")])
        frame = self._spinner.render(elapsed_ms / 1000)
        assert isinstance(frame, Text)
        return Text.assemble(frame, name, rest)

    def _rows(self, progress: Progress, now: int) -> Iterator[Row]:
        for fan in progress.fans:
            yield fan.node_id, self._bar(fan)
        for node_id, wake_at in progress.wakes:
            # Rounded up, so that it never says that there is nothing left while it still sleeps.
            yield node_id, [("sleeping, ", "dim"), f"{duration(wake_at - now + 999)} left"]
        for activity in progress.activities:
            yield activity.place, _doing(activity, now)
        for place, holdup in (*progress.in_line, *progress.awaited):
            yield place, [(waiting(holdup), "yellow")]
        for name, child_id, status in progress.children:
            yield name, [(f"child {short(child_id)}  ", "dim"), styled(status)]

    def _bar(self, fan: Fan) -> list[Piece]:
        full, empty = "#-" if self._is_plain else "━─"
        filled = _BAR_CELLS * (fan.done + fan.failed) // max(1, fan.total)
        return [
            (full * filled, "cyan"),
            (empty * (_BAR_CELLS - filled), "dim"),
            f" {fan.done:,} of {fan.total:,} done",
            (f", {fan.failed:,} failed" if fan.failed else "", "red"),
        ]

    def _rendered(self, line: Text, columns: int) -> str:
        # The last column is left free, since some terminals wrap on reaching it.
        line.truncate(max(1, columns - 1), overflow="ellipsis")
        with self._console.capture() as captured:
            self._console.print(line, soft_wrap=True, end="")
        return captured.get()


def duration(milliseconds: int) -> str:
    minutes, seconds = divmod(max(0, milliseconds) // 1000, 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d {hours:02}h"
    if hours:
        return f"{hours}h {minutes:02}m"
    return f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"


def _counts(progress: Progress) -> Text:
    if progress.holdup:
        return as_text(["  ", (waiting(progress.holdup), "yellow")])
    pieces: list[Piece] = []
    for status, number in progress.counts.items():
        word = "done" if status is NodeStatus.VERIFIED_COMPLETE else status.value
        pieces += [", " if pieces else "  nodes: ", (f"{number:,} {word}", styled(status)[1])]
    return as_text(pieces)


def _doing(activity: Activity, now: int) -> list[Piece]:
    # A step's goal is its name, which its node's id has already.
    goal = "" if activity.node_id.startswith(f"{activity.goal}#") else activity.goal
    if activity.status is TaskStatus.PLANNED:
        return [(f"attempt {activity.failures} failed; trying again  ", "yellow"), (goal, "dim")]
    notes = ["verifying"] * (activity.status is TaskStatus.VERIFYING)
    notes += [f"attempt {activity.failures + 1}"] * bool(activity.failures)
    return [("  ".join([duration(now - activity.since), *notes, ""]), "cyan"), (goal, "dim")]


def _size() -> tuple[int, int]:
    """Of the terminal that stderr is, which need not be the one that rich would ask."""
    with suppress(OSError, ValueError):
        columns, lines = os.get_terminal_size(sys.stderr.fileno())
        if columns and lines:
            return columns, lines
    return 80, 24
