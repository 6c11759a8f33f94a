"""`melra log`: checking, rebuilding, backing up, moving and pruning the event log."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from melra.cli.declaring import command, group
from melra.cli.key import path_argument
from melra.cli.session import Session
from melra.errors import LogDamaged
from melra.spec.durations import milliseconds

if TYPE_CHECKING:
    from melra.log.upkeep import Report

_ONLY_IN_THE_HOME = ("the policy", "artifacts", "OAuth clients")
_NOT_IN_A_BACKUP = ("the key", *_ONLY_IN_THE_HOME, "workspaces")
_OTHERS_MEMORIES = "other hosts' memories"


@command()
def verify(session: Session) -> int:
    """Check every event, and every table derived from them. Exits 2 on damage.

    \b
    melra log verify
    """
    from melra.log import upkeep

    try:
        report = upkeep.verify(session.open_even_if_moved())
    except LogDamaged as unopenable:
        report = upkeep.Report(flaws=[upkeep.Flaw(unopenable.code, None, unopenable.message)])
    _show(session, report, "Verified")
    return 2 if report.flaws else 0


@command()
def rebuild(session: Session) -> None:
    """Build every derived table again from the events.

    \b
    melra log rebuild
    """
    from melra.log import upkeep

    report = upkeep.rebuild(session.runtime.journal)
    _show(session, report, "Rebuilt")
    if report.flaws:
        raise LogDamaged(f"the rest was rebuilt, but {report.flaws[0].message}")


@command()
@path_argument
@click.option("--without-key", is_flag=True, help="Exit 0 even if the key has never been exported.")
def backup(session: Session, path: Path, without_key: bool) -> int:
    """Copy the store and its memories to one file, while in use.

    The key is not in the copy. Exits 2 while the home has the only copy of the key.

    \b
    melra key export /mnt/keys/payload.key
    melra log backup /mnt/backups/melra-monday.sqlite
    """
    from melra.log.backup import back_up
    from melra.log.keyexport import is_only_copy
    from melra.shown import timestamp

    journal, location = session.open_even_if_moved(), session.settings.location
    made = back_up(journal, location.home, path, now := journal.now(), timestamp(now))
    key, needs_export = location.key_source, is_only_copy(location)
    note = (
        f"The backup is whole, but nobody can read it without {key}, which has never been "
        "exported. Run `melra key export PATH` once, with a place outside the home."
        if needs_export
        else f"Nobody can read the backup without {key}. Keep your copy of that apart from it."
    )
    view = {
        "path": str(made.path),
        "bytes": made.size_bytes,
        "pausedWorkflows": made.paused_runs,
        "memoryScopes": made.shelves,
        "leftOut": [*_NOT_IN_A_BACKUP, *[_OTHERS_MEMORIES] * journal.is_shared],
        "key": key,
        "keyNeedsExport": needs_export,
        "note": note,
    }
    session.show(view, lambda screen: screen.backup(view))
    if needs_export and not without_key and not session.for_people:
        # A scheduled job's output is often thrown away, and its errors mailed.
        click.echo(f"melra: warning: {note}", err=True)
    return 2 if needs_export and not without_key else 0


@command()
@click.option(
    "--to",
    "url",
    required=True,
    metavar="URL",
    help="postgresql://…, or sqlite: for this home, or sqlite:///DIRECTORY for another.",
)
def copy(session: Session, url: str) -> None:
    """Move the store between SQLite and PostgreSQL.

    The copy is verified, and the old store then runs nothing more. Stop its workers first.

    \b
    melra log copy --to postgresql://melra@db.example.com/work
    melra log copy --to sqlite:
    """
    from melra.log.moving import move

    source = session.settings.location
    report = move(source, target := source.moved_to(url))
    if target.database:
        steps = ["set MELRA_DATABASE_URL to that URL, here and on every other host"]
    else:
        steps = ["unset MELRA_DATABASE_URL"]
        steps += [f"set MELRA_HOME to {target.home}"] * (target.home != source.home)
    if not source.key_text and (target.database or target.home != source.home):
        steps.append(
            f"wherever the home is another, set MELRA_PAYLOAD_KEY to what {source.key_source} holds"
        )
    left = [*_ONLY_IN_THE_HOME] * (target.home != source.home)
    left += [_OTHERS_MEMORIES] * (source.database is not None and target.database is None)
    view = _view(report) | {"from": str(source), "to": str(target), "leftOut": left, "next": steps}
    session.show(view, lambda screen: screen.move(view))


def _age_ms(context: click.Context, parameter: click.Parameter, text: str) -> int:
    if (age := milliseconds(text)) is None:
        raise click.BadParameter("write a number and one of s, m, h, d or w, as in 30d.")
    return age


@command()
@click.option(
    "--older-than",
    "age_ms",
    required=True,
    metavar="AGE",
    callback=_age_ms,
    help="Since its last event, as in 30d or 12h.",
)
@click.option("--dry-run", is_flag=True, help="Only count what would be removed.")
@click.option("--untold", is_flag=True, help="Also runs that a function or a URL has not heard of.")
def prune(session: Session, age_ms: int, dry_run: bool, untold: bool) -> None:
    """Remove the history of work that has ended, and return the space.

    Its receipts and artifacts go with it. Unfinished work and doubt are never removed.
    A pruned id or requestKey cannot run again.

    \b
    melra log prune --older-than 30d --dry-run
    """
    from melra.effects import artifacts
    from melra.effects.memory.migration import migrate_all
    from melra.log import pruning

    journal, tidy = session.runtime.journal, partial(artifacts.discard, session.settings.home)
    if journal.is_stored and not dry_run:
        migrate_all(session.settings.home, journal)
    now = journal.now()
    pruned = pruning.prune(
        journal, now - age_ms, now, dry_run=dry_run, even_untold=untold, tidy=tidy
    )
    view = {
        "workflows": pruned.runs,
        "tasks": pruned.tasks,
        "events": pruned.events,
        "kept": pruned.kept,
        "bytesBefore": pruned.bytes_before,
        "bytesAfter": pruned.bytes_after,
        "dryRun": dry_run,
    }
    session.show(view, lambda screen: screen.pruning(view))


@group({"Commands": (verify, rebuild, backup, copy, prune)})
def log() -> None:
    """Check, repair, back up, move and prune the event log."""


def _show(session: Session, report: "Report", verb: str) -> None:
    view = _view(report)
    session.show(view, lambda screen: screen.log_report(view, verb))


def _view(report: "Report") -> dict[str, Any]:
    return {
        "ok": not report.flaws,
        "streams": report.streams,
        "events": report.events,
        "problems": [asdict(flaw) for flaw in report.flaws],
    }
