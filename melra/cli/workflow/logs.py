"""Showing what a run's commands have printed."""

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

if TYPE_CHECKING:
    from melra.api.output.lines import Printed

_POLL_MS = 50


@command()
@run_argument()
@click.argument("node", required=False)
@click.option("-f", "--follow", is_flag=True, help="Go on until the run ends or has to wait.")
@click.option("--reveal", is_flag=True, help="Do not mask what looks like a token or a password.")
def logs(session: Session, run: str, node: str | None, follow: bool, reveal: bool) -> None:
    """Show what a run's commands have printed.

    It drives nothing. It prints text when piped too; with --json, each line is one of JSON.

    \b
    melra workflow logs release-42 --follow
    melra workflow logs release-42 test | less
    """
    from melra.api.feed import despite_outage
    from melra.api.output.logs import Logs

    stream = session.open_run(run)
    output = Logs(session.runtime.journal, session.settings.home, stream, node)
    with quitting_on_a_closed_pipe():
        try:
            _print(output.news(), reveal=reveal)
            while follow:
                with despite_outage():
                    if output.is_at_rest:
                        break
                pause(_POLL_MS)
                with despite_outage():
                    _print(output.news(), reveal=reveal)
        except KeyboardInterrupt:
            raise Interrupted("the run is not affected") from None
        _print(output.end(), reveal=reveal)
        if follow and not (now := stream.state.the_run()).has_ended:
            is_left = now.status is RunStatus.RUNNING
            remark("no process is driving the run" if is_left else f"the run is {now.status}")


def _print(output: "Iterable[Printed]", *, reveal: bool) -> None:
    from melra.api.output.lines import NOTE
    from melra.cli.output import as_text

    as_json = Flag.JSON in click.get_current_context().meta
    for printed in output:
        shown = printed if reveal else printed.redacted()
        if shown.stream == NOTE:
            to_stderr(as_text(shown))
        else:
            text = _as_json(shown) if as_json else as_text(shown)
            click.echo(text.encode(sys.stdout.encoding, "backslashreplace"))


def _as_json(printed: "Printed") -> str:
    """Escaping all that is not ASCII keeps each on one line, and controls off a terminal."""
    task_id, attempt, node_id, item = printed.source
    head = {"nodeId": node_id, "item": item, "taskId": task_id, "attempt": attempt}
    lines = (head | {"stream": printed.stream, "text": line} for line in printed.text.split("\n"))
    return "\n".join(json.dumps(line, separators=(",", ":")) for line in lines)
