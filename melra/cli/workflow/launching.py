"""The flags that say how a run is to begin, and those that find it again."""

import functools
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

import click

from melra import clock
from melra.cli.arguments import Pair
from melra.errors import UsageError
from melra.spec.durations import milliseconds


def _seconds(context: click.Context, parameter: Any, text: str | None) -> float | None:
    if text is None:
        return None
    if (span := milliseconds(f"{text.strip()}s" if text.strip()[-1:].isdigit() else text)) is None:
        raise click.BadParameter("write seconds, or a number and one of s, m, h, d or w, as in 5m.")
    return span / 1000


def _moment(context: click.Context, parameter: Any, text: str | None) -> int | None:
    if text is None:
        return None
    # A bare number could be a year as well as an age, and is no duration.
    if (age := milliseconds(text)) is not None:
        return clock.now() - age
    with suppress(ValueError, OverflowError, OSError):
        return round(datetime.fromisoformat(text).timestamp() * 1000)
    raise click.BadParameter("write an age, as in 12h, or a time, as in 2030-01-31T09:00.")


def _labels(context: click.Context, parameter: Any, pairs: tuple[tuple[str, str], ...]) -> Any:
    if not pairs:
        return ()
    from melra.pipeline.launching import MAX_LABEL_CHARS, MAX_LABELS, checked_labels

    if len(labels := dict(pairs)) < len(pairs):
        raise click.BadParameter("a label has one value; give each name once.")
    try:
        return checked_labels(labels)
    except UsageError:
        wanted = f"names and values of 1 to {MAX_LABEL_CHARS} printable characters"
        raise click.BadParameter(f"give up to {MAX_LABELS}, with {wanted}.") from None


def label_option(help_text: str) -> Callable[[Any], Any]:
    pair = Pair("=", "name=value")
    return click.option(
        "--label", "labels", type=pair, multiple=True, callback=_labels, help=help_text
    )


def _span_option(name: str, help_text: str) -> Callable[[Any], Any]:
    return click.option(name, metavar="SPAN", callback=_seconds, help=help_text)


since_option = click.option(
    "--since",
    metavar="AGE|TIME",
    callback=_moment,
    help="Only those planned since then, as in 12h or 2030-01-31T09:00.",
)
_LAUNCH_OPTIONS = (
    label_option("A label, by which `workflow list` finds it. Repeatable."),
    _span_option("--timeout", "Fail it this long after its start, waits included."),
    click.option("--priority", type=int, metavar="N", help="Higher goes first.  [default: 0]"),
    _span_option("--delay", "Start it no sooner than this, as in 90s, 5m or 2h."),
)


def launches(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the flags, and passes them to the command as one `launch`. With none, that is None."""

    @functools.wraps(function)
    def invoke(
        *given: Any,
        delay: float | None,
        priority: int | None,
        timeout: float | None,
        labels: tuple[tuple[str, str], ...],
        **arguments: Any,
    ) -> Any:
        launch = None
        if labels or (delay, priority, timeout) != (None, None, None):
            from melra.pipeline.launching import with_options

            launch = with_options(None, delay, priority, timeout, dict(labels))
        return function(*given, launch=launch, **arguments)

    for option in _LAUNCH_OPTIONS:
        invoke = option(invoke)
    return invoke
