"""Showing what a run's steps have logged, raised and printed."""

import json
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

from melra.cli.declaring import command
from melra.cli.session import Flag, Session
from melra.cli.stopping import Interrupted
from melra.cli.text import remark, to_stderr
from melra.cli.waiting import pause, quitting_on_a_closed_pipe
from melra.cli.workflow.common import run_argument
from melra.core.machines.run import RunStatus
from melra.shown import present, timestamp

if TYPE_CHECKING:
    from melra.api.output.lines import Printed

_POLL_MS = 50


@command()
@run_argument()
@click.argument("node", required=False)
@click.option("-f", "--follow", is_flag=True, help="Go on until the run ends or has to wait.")
@click.option("--reveal", is_flag=True, help="Mask no argument, result, token or password.")
def logs(session: Session, run: str, node: str | None, follow: bool, reveal: bool) -> None:
    """Show what a run's steps have logged, raised and printed.

    It drives nothing. It prints text when piped too; with --json, each line is one of JSON.

    \b
    melra workflow logs release-42 --follow
    melra workflow logs release-42 test | less
    """
    from melra.api.feed import despite_outage
    from melra.api.output.logs import Logs

    stream = session.open_run(run)
    output = Logs(session.runtime.journal, session.settings.home, stream, node, reveal=reveal)
    with quitting_on_a_closed_pipe():
        try:
            _print(output.news())
            while follow:
                with despite_outage():
                    if output.is_at_rest:
                        break
                pause(_POLL_MS)
                with despite_outage():
                    _print(output.news())
        except KeyboardInterrupt:
            raise Interrupted("the run is not affected") from None
        _print(output.end())
        if follow and not (now := stream.state.the_run()).has_ended:
            is_left = now.status is RunStatus.RUNNING
            remark("no process is driving the run" if is_left else f"the run is {now.status}")


def _print(output: "Iterable[Printed]") -> None:
    from melra.cli.output import as_text
    from melra.core.events import NOTE

    as_json = Flag.JSON in click.get_current_context().meta
    for shown in output:
        if shown.stream == NOTE:
            to_stderr(as_text(shown))
        else:
            text = _as_json(shown) if as_json else as_text(shown)
            click.echo(text.encode(sys.stdout.encoding, "backslashreplace"))


def _as_json(printed: "Printed") -> str:
    """Escaping all that is not ASCII keeps each on one line, and controls off a terminal."""
    task_id, attempt, node_id, item, is_check = printed.source
    head = {"nodeId": node_id, "item": item, "taskId": task_id, "attempt": attempt}
    head |= present(isCheck=is_check or None)
    if logged := printed.logged:
        head |= {"at": timestamp(logged.at), "level": logged.level, "logger": logged.logger}
    lines = (head | {"stream": printed.stream, "text": line} for line in printed.text.split("\n"))
    return "\n".join(json.dumps(line, separators=(",", ":")) for line in lines)
