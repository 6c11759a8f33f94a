"""A crash test: its progress, and its report."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from melra.cli.render.screen import Screen, count
from melra.cli.text import printable

if TYPE_CHECKING:
    from melra.testing.report import CrashReport, Finding

T = TypeVar("T")
_MAX_SHOWN = 10


def with_progress(points: Sequence[T]) -> Iterator[T]:
    from rich import progress
    from rich.console import Console
    from rich.table import Column

    label = Column(ratio=1, no_wrap=True, overflow="ellipsis")
    columns = (
        progress.BarColumn(24),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.description}", "dim", markup=False, table_column=label),
    )
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, transient=True, expand=True) as bar:
        line = bar.add_task("", total=len(points))
        for done, point in enumerate(points):
            bar.update(line, completed=done, description=f"killing {printable(str(point))}")
            yield point


def show_crash_report(screen: Screen, report: "CrashReport") -> None:
    _show_each(screen, report.parks, "yellow")
    _show_each(screen, report.findings, "bold red")
    screen.say()
    if report.error:
        warning = (
            f"Even with no crash, the run ends {report.status}, so only that path was tested: "
        )
        screen.prose((warning + report.error, "yellow"))
    if report.status == "continued":
        screen.prose(
            ("It goes on continuing as new, so only its first histories were tested.", "dim")
        )
    if report.not_compared:
        names = ", ".join(report.not_compared[:_MAX_SHOWN])
        screen.prose(
            (f"Not compared, since two runs with no crash differ there: {names}", "yellow")
        )
    if report.untried:
        screen.prose((f"{count(report.untried, 'point')} went untried; see --max-points.", "dim"))
    screen.prose(
        f"{count(report.crash_points, 'crash point')}: {report.completed:,} completed, ",
        f"{report.parked:,} parked, ",
        (count(len(report.findings), "finding"), "bold red" if report.findings else "green"),
    )


def _show_each(screen: Screen, findings: "list[Finding]", style: str) -> None:
    for finding in findings[:_MAX_SHOWN]:
        screen.say()
        screen.say((finding.node, "bold"), "  ", (finding.kind, style))
        screen.table(
            ("", ""), [("", (f"killed {finding.crash_point}", "dim")), ("", finding.detail)]
        )
    if len(findings) > _MAX_SHOWN:
        screen.say()
        screen.say((f"and {len(findings) - _MAX_SHOWN:,} more; --json shows them all", "dim"))
