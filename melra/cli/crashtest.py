"""`melra crashtest`: killing a user's workflow at each of its boundaries."""

import os
import signal
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar

import click

from melra.cli.allowing import allow_needs_option, require_leave
from melra.cli.arguments import (
    APP_HELP,
    Pair,
    Texts,
    WholeNumber,
    definition_argument,
    input_option,
    set_option,
    yes_option,
)
from melra.cli.declaring import command
from melra.cli.session import Session
from melra.cli.text import stderr_is_terminal
from melra.errors import Refused

T = TypeVar("T")
_WARNING = "This runs the workflow many times over, and its effects are real each time."


@command()
@definition_argument
@set_option
@yes_option
@allow_needs_option
@input_option
@click.option(
    "--message",
    "messages",
    type=Pair("=", "topic=value"),
    multiple=True,
    help="Send this to the first run that waits on its topic. Repeatable.",
)
@click.option(
    "--fork-at", metavar="NODE", help="Complete the run, fork it here, and kill the fork."
)
@click.option(
    "--repeat",
    metavar="NODE",
    multiple=True,
    help="A change for the fork to make again. Repeatable.",
)
@click.option("--app", metavar="FILE", envvar="MELRA_APP", help=APP_HELP)
@click.option(
    "--setup",
    metavar="MODULE:FUNCTION",
    help="Called first in each process, to put fakes in place.",
)
@click.option("--real-effects", is_flag=True, help="Do not ask: repeating the effects is fine.")
@click.option(
    "--max-points",
    type=WholeNumber(2),
    help="The most crash points to try.  [default: 200]",
)
def crashtest(
    session: Session,
    definition: Path,
    texts: Texts,
    yes: bool,
    allow_needs: bool,
    answers: tuple[tuple[str, str], ...],
    messages: tuple[tuple[str, str], ...],
    fork_at: str | None,
    repeat: tuple[str, ...],
    app: str | None,
    setup: str | None,
    real_effects: bool,
    max_points: int | None,
) -> int:
    """Kill a workflow at each boundary, resume it, and compare.

    FILE is a definition, or pipeline.py:name. Each trial has a new home and its own copy of the
    workspace. Anything beyond those is changed for real, once for each trial. Exits 2 on a finding.

    \b
    melra crashtest pipeline.py:checkout --set order_id=o-42 --setup fakes:install
    melra crashtest release.json --yes --real-effects
    """
    from melra.api import code
    from melra.api.planning import needs_of_file
    from melra.core.values import Reply
    from melra.engine.modes import refuse_in_band_approval
    from melra.pipeline.messages import checked_topic
    from melra.testing.harness import DEFAULT_MAX_POINTS, run_trials
    from melra.testing.orders import Code, Target

    if yes:
        refuse_in_band_approval(session.settings)
    module, _, function = (setup or "").rpartition(":")
    if setup is not None and not (module and function):
        raise click.UsageError("Write --setup as module:function.")
    if repeat and fork_at is None:
        raise click.UsageError("--repeat is for a fork. Say where to make one with --fork-at.")
    letters = tuple((checked_topic(topic, "--message"), Reply(text)) for topic, text in messages)
    workflow = os.path.abspath(definition)
    if code.is_program(definition):
        source, name = code.split(definition)
        workflow = f"{_anchored(source)}:{name}"
    fakes = Code(function, _anchored(module)) if setup else None
    replies = {name: Reply(text) for name, text in answers}
    app = app and _anchored(app)
    needs = None if code.is_program(definition) else needs_of_file(session.settings, definition)
    require_leave(session, allow_needs, str(definition), needs)
    target = Target(
        workflow, texts, replies, yes, fakes, app, None, letters, fork_at, repeat, bool(needs)
    )
    if not real_effects:
        _ask(session, has_fakes=fakes is not None)
    # So that the trials' processes and copies are tidied away, however it is stopped.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    report = run_trials(
        session.settings, target, max_points or DEFAULT_MAX_POINTS, track=_with_progress
    )
    session.show(report.as_json(), lambda screen: screen.crash_report(report))
    return 2 if report.findings else 0


def _anchored(app: str) -> str:
    """Trials run in another directory, and must still find what is named from this one."""
    from melra.api.code import names_a_file

    if names_a_file(app):
        return os.path.abspath(app)
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    return app


def _ask(session: Session, *, has_fakes: bool) -> None:
    if session.can_ask:
        from melra.cli.prompts import confirm

        exception = " Only what --setup replaces is not." * has_fakes
        session.screen.prose((_WARNING + exception, "yellow"))
        if not confirm(session, "Go on?"):
            raise Refused("not_confirmed", "nothing was run")
    elif not has_fakes:
        remedy = "Put fakes in place with --setup module:function, or allow it with --real-effects"
        raise Refused("crashtest_not_allowed", f"{_WARNING} {remedy}")


def _with_progress(points: Sequence[T]) -> Iterable[T]:
    if not stderr_is_terminal():
        return points
    from melra.cli.render.crashes import with_progress

    return with_progress(points)
