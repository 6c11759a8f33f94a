"""`melra worker`: driving runs with nobody there."""

import time
from functools import partial
from typing import TYPE_CHECKING

import click

from melra.cli import app_logs
from melra.cli.allowing import allow_needs_option, require_leave
from melra.cli.arguments import WholeNumber, app_option
from melra.cli.declaring import command
from melra.cli.metrics import Address, metrics_option, serving
from melra.cli.schedule import Files, from_files, schedule_option
from melra.cli.session import Session
from melra.cli.stopping import stopping_gently
from melra.cli.text import printable, stdout_to_stderr, to_stderr
from melra.engine.interruption import Interruption
from melra.errors import StoreError

if TYPE_CHECKING:
    from melra.api.metrics import Metrics
    from melra.api.notices.subscribers import Subscriber
    from melra.api.worker import Drive
    from melra.engine.needs import Leave
    from melra.engine.runtime import Runtime

_RETRY_SECONDS = 0.5


@command()
@app_option
@schedule_option
@allow_needs_option
@click.option(
    "--concurrency",
    type=WholeNumber(1, 10_000),
    default=8,
    show_default=True,
    help="The most runs at a time.",
)
@click.option(
    "--notify",
    "urls",
    metavar="URL",
    envvar="MELRA_NOTIFY",
    multiple=True,
    help="Post there when work fails, or needs a person.  [default: MELRA_NOTIFY]",
)
@click.option(
    "--notify-on",
    "statuses",
    metavar="STATUS",
    envvar="MELRA_NOTIFY_ON",
    multiple=True,
    help="Post for these statuses instead, as in failed,cancelled.",
)
@metrics_option
def worker(
    session: Session,
    *,
    files: Files,
    allow_needs: bool,
    concurrency: int,
    urls: tuple[str, ...],
    statuses: tuple[str, ...],
    address: Address | None,
) -> None:
    """Drive runs as they become due, until stopped.

    It takes up interrupted runs, fires timers and schedules, and goes on after an answer or an
    approval. It leaves alone runs that were only planned, stepped with `advance`, or halted.
    Several workers may share a home, or from any number of hosts a PostgreSQL store. If that
    server is down, it waits.

    \b
    melra worker
    melra worker --app pipeline.py --concurrency 32
    melra worker --schedule report.yaml
    melra worker --notify https://chat.example.com/hooks/TOKEN
    """
    webhooks = _webhooks(urls, statuses)
    with serving(address) as metrics:
        runtime = _open_once_reachable(session, metrics)
        leave = partial(require_leave, session, allow_needs)
        drives = _work(runtime, files, leave, concurrency, metrics, webhooks) if runtime else 0
    session.show({"stopped": True, "drives": drives}, lambda screen: screen.say("Stopped."))


def _webhooks(urls: tuple[str, ...], statuses: tuple[str, ...]) -> list["Subscriber"]:
    if not urls:
        if statuses:
            raise click.UsageError("--notify-on needs a URL, in --notify or MELRA_NOTIFY.")
        return []
    from melra.api.notices.webhook import Webhook

    names = " ".join(statuses).replace(",", " ").split()
    return [Webhook(url, names) for url in dict.fromkeys(urls)]


def _open_once_reachable(session: Session, metrics: "Metrics | None") -> "Runtime | None":
    """None if it was told to stop first."""
    from melra.engine.modes import require_sandbox_if_enforced
    from melra.log.store import UNREACHABLE

    interruption, has_said = Interruption(), False
    with stopping_gently(interruption, is_program=True):
        while not interruption.requested:
            try:
                runtime = session.open_runtime(long_lived=True)
                require_sandbox_if_enforced(runtime)
                runtime.ensure_store()
                break
            except StoreError as error:
                if error.code != UNREACHABLE:
                    raise
                if not has_said:
                    _say(f"waiting for the database: {error}")
                    _say_where(metrics)
                has_said = True
            time.sleep(_RETRY_SECONDS)
    return None if interruption.requested else runtime


def _work(
    runtime: "Runtime",
    files: Files,
    leave: "Leave",
    concurrency: int,
    metrics: "Metrics | None",
    webhooks: list["Subscriber"],
) -> int:
    from melra.api.lifespans import in_lifespans
    from melra.api.worker import Worker
    from melra.core.values import describe_host

    runtime.policies.current()
    schedules = from_files(runtime, files, leave)
    working = Worker(runtime, concurrency, _log, schedules=schedules, subscribers=webhooks)
    with (
        stopping_gently(working.interruption, is_program=True),
        stdout_to_stderr(),
        in_lifespans(working.interruption),
    ):
        app_logs.set_up_unless_the_app_has()
        if metrics:
            metrics.watch(runtime)
        home, database = runtime.settings.home, runtime.settings.database
        where = f"{database}, as {describe_host(runtime.journal.host)}" if database else home
        _say(f"working on {where}")
        _say_where(metrics)
        for subscriber in working.subscribers:
            _say(f"telling {subscriber.name} about {', '.join(subscriber.statuses)}")
        working.run()
    return working.drives


def _say_where(metrics: "Metrics | None") -> None:
    if metrics:
        _say(f"metrics at {metrics.url}")


def _log(drive: "Drive") -> None:
    _say("  ".join(filter(None, drive)))


def _say(text: str) -> None:
    to_stderr(f"{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime())} {printable(text)}")
