"""`melra schedule`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from melra.cli.allowing import allow_needs_option, require_leave
from melra.cli.arguments import app_option
from melra.cli.declaring import command, group
from melra.cli.session import Session
from melra.cli.text import stdout_to_stderr

if TYPE_CHECKING:
    from melra.engine.needs import Leave
    from melra.engine.runtime import Runtime
    from melra.engine.schedules import Scheduled

Files = tuple[Path, ...]

schedule_option = click.option(
    "--schedule",
    "files",
    type=click.Path(path_type=Path),
    metavar="FILE",
    multiple=True,
    help="A definition that has a `schedule`. Repeatable.",
)


def from_files(runtime: "Runtime", files: Files, leave: "Leave | None") -> "dict[str, Scheduled]":
    if not files:
        return {}
    from melra.api.schedules.files import load_schedules

    return load_schedules(runtime, files, leave)


def _loaded(session: Session, files: Files, leave: "Leave | None" = None) -> "dict[str, Scheduled]":
    from melra.engine.schedules import loaded

    return loaded() | from_files(session.runtime, files, leave)


def _one_schedule(function: Callable[..., Any]) -> Callable[..., Any]:
    return click.argument("name")(app_option(schedule_option(function)))


@command("list")
@app_option
@schedule_option
def list_(session: Session, files: Files) -> None:
    """List schedules, with their last and next times.

    \b
    melra schedule list
    """
    from melra.api.schedules.asking import listing

    found = listing(session.runtime.journal, _loaded(session, files))
    session.show(found, lambda screen: screen.schedules(found["schedules"]))


@command()
@_one_schedule
def pause(session: Session, name: str, files: Files) -> None:
    """Stop a schedule from firing. Runs that it has enqueued go on.

    \b
    melra schedule pause nightly
    """
    _set_paused(session, name, files, paused=True)


@command()
@_one_schedule
def resume(session: Session, name: str, files: Files) -> None:
    """Let a paused schedule fire again. What fell within the pause is not fired.

    \b
    melra schedule resume nightly
    """
    _set_paused(session, name, files, paused=False)


def _set_paused(session: Session, name: str, files: Files, *, paused: bool) -> None:
    from melra.api.schedules.asking import set_paused

    loaded = _loaded(session, files)
    view = set_paused(session.runtime, loaded, name, session.operator, paused=paused)
    session.show(view, lambda screen: screen.schedules([view]))


@command()
@_one_schedule
@allow_needs_option
def trigger(session: Session, name: str, files: Files, allow_needs: bool) -> None:
    """Enqueue one occurrence for this moment, even in a pause.

    \b
    melra schedule trigger nightly --app jobs.py
    melra schedule trigger report --schedule report.yaml
    """
    from melra.api.schedules import asking

    loaded = _loaded(session, files, partial(require_leave, session, allow_needs))
    with stdout_to_stderr():
        fired = asking.trigger(session.runtime, loaded, name)
    session.show(fired, lambda screen: screen.occurrences(fired))


@command()
@_one_schedule
@click.option("--from", "first", required=True, metavar="TIME", help="The first date or time.")
@click.option("--to", "last", required=True, metavar="TIME", help="The last date or time.")
@allow_needs_option
def backfill(
    session: Session, name: str, files: Files, first: str, last: str, allow_needs: bool
) -> None:
    """Enqueue the occurrences between two times, inclusive.

    Those that have fired are left as they are. A time with no offset is in the schedule's zone,
    and a date stands for the whole day.

    \b
    melra schedule backfill nightly --from 2026-03-01 --to 2026-03-31 --app app.py
    """
    from melra.api.schedules import asking

    loaded = _loaded(session, files, partial(require_leave, session, allow_needs))
    with stdout_to_stderr():
        fired = asking.backfill(session.runtime, loaded, name, first, last)
    session.show(fired, lambda screen: screen.occurrences(fired))


@command()
@click.argument("name")
def remove(session: Session, name: str) -> None:
    """Stop a schedule and forget it. Runs that it has enqueued go on.

    A worker that is started later with its code declares it anew, and it has then missed nothing.

    \b
    melra schedule remove nightly
    """
    from melra.api.schedules import asking

    view = asking.remove(session.runtime, name, session.operator)
    said = f"Removed {name}. A worker that is started later with its code declares it anew."
    session.show(view, lambda screen: screen.prose(said))


@group({"Commands": (list_, pause, resume, trigger, backfill, remove)})
def schedule() -> None:
    """See and steer the schedules that workers fire.

    \b
    melra schedule list
    melra schedule pause nightly
    """
