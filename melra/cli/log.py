"""`melra log`: checking the event log, and rebuilding what is derived from it."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from melra.cli.session import Session, command
from melra.errors import LogDamaged

if TYPE_CHECKING:
    from melra.log.upkeep import Report


@click.group()
def log() -> None:
    """Check and repair the event log."""


@command(log)
def verify(session: Session) -> int:
    """Check every event, and every table derived from them. Exits 2 on damage."""
    from melra.log import upkeep

    try:
        report = upkeep.verify(session.runtime.journal)
    except LogDamaged as unopenable:
        report = upkeep.Report(flaws=[upkeep.Flaw(unopenable.code, None, unopenable.message)])
    _show(session, report, "Verified")
    return 2 if report.flaws else 0


@command(log)
def rebuild(session: Session) -> None:
    """Build every derived table again from the events."""
    from melra.log import upkeep

    report = upkeep.rebuild(session.runtime.journal)
    _show(session, report, "Rebuilt")
    if report.flaws:
        raise LogDamaged(f"the rest was rebuilt, but {report.flaws[0].message}")


def _show(session: Session, report: "Report", verb: str) -> None:
    view: dict[str, Any] = {
        "ok": not report.flaws,
        "streams": report.streams,
        "events": report.events,
        "problems": [asdict(flaw) for flaw in report.flaws],
    }
    session.show(view, lambda screen: screen.log_report(view, verb))
