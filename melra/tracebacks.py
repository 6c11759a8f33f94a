"""Tracebacks that show the user's code, without MELRA's own frames."""

import re
from contextlib import suppress
from traceback import StackSummary, format_exception, walk_stack
from types import FrameType, TracebackType

_MARGIN = re.compile(r" +\| ")
_RUNNERS = ("anyio", "asyncio", "concurrent")


def users_frames(traceback: TracebackType | None) -> TracebackType | None:
    """The traceback without MELRA's own frames, or those of what runs its threads and loops."""
    kept: list[TracebackType] = []
    while traceback:
        package = _package_of(traceback.tb_frame)
        if package != "melra" and (kept or package not in _RUNNERS):
            kept.append(traceback)
        traceback = traceback.tb_next
    for each in reversed(kept):
        traceback = TracebackType(traceback, each.tb_frame, each.tb_lasti, each.tb_lineno)
    return traceback


def traceback_of(error: BaseException, *, whole: bool = False) -> list[str]:
    """As Python prints it, with its causes: one part for each frame and message."""
    frames = error.__traceback__ if whole else users_frames(error.__traceback__)
    with suppress(Exception):  # An exception's own attributes may raise.
        return [*map(_without_margin, format_exception(type(error), error, frames))]
    return [f"{type(error).__name__}, which cannot be printed"]


def stack_within(outer: FrameType, innermost: FrameType) -> list[str]:
    """Where a thread is now, from the call that `outer` has made."""
    frames = list(walk_stack(innermost))
    inner = frames[: [frame for frame, _ in frames].index(outer)]
    users = (each for each in reversed(inner) if _package_of(each[0]) != "melra")
    return ["It was here (most recent call last):\n", *StackSummary.extract(users).format()]


def _without_margin(part: str) -> str:
    """Within a group each line has one, which would hide a value of several lines from masking."""
    margin = _MARGIN.match(part)
    return part[margin.end() :].replace(f"\n{margin[0]}", "\n") if margin else part


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]
