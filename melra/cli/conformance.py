"""`melra conformance`: grading an endpoint from outside."""

import signal
import sys
from contextlib import ExitStack
from pathlib import Path

import click

from melra.cli.arguments import WholeNumber
from melra.cli.declaring import command
from melra.cli.session import Session
from melra.extras import require

_TOP_LEVEL = 3


@command()
@click.option("--url", metavar="URL", help="An endpoint that is listening.")
@click.option("--socket", metavar="PATH", help="One on a Unix socket.")
@click.option("--token", metavar="TOKEN", help="Its bearer token, or - to read that from stdin.")
@click.option(
    "--level",
    type=WholeNumber(1, _TOP_LEVEL),
    default=_TOP_LEVEL,
    help=f"1: the interface. 2: approvals. 3: proof.  [default: {_TOP_LEVEL}]",
)
def conformance(
    session: Session, url: str | None, socket: str | None, token: str | None, level: int
) -> int:
    """Grade an MCP endpoint against MELRA's interface.

    With no endpoint it grades a server of its own, on a scratch home and workspace. From level 2 it
    approves its own changes to files, in one new folder of the endpoint's workspace, which it then
    removes. Exits 2 if the level is not reached.

    \b
    melra conformance
    melra conformance --url http://127.0.0.1:7457/mcp --token TOKEN --level 2
    melra conformance --socket melra.sock --token -
    """
    is_ours = url is None and socket is None
    if url is not None and socket is not None:
        raise click.UsageError("Give --url or --socket, and not both.")
    if token is not None and is_ours:
        raise click.UsageError("--token goes with --url or --socket.")
    require("server", "melra conformance")
    from tempfile import TemporaryDirectory

    import anyio

    from melra.client.conformance.grading import grade
    from melra.client.connection import Route
    from melra.client.http import HttpRoute
    from melra.client.stdio import StdioRoute

    route: Route
    with ExitStack() as stack:
        if is_ours:
            scratch = Path(stack.enter_context(TemporaryDirectory(prefix="melra-conformance-")))
            (workspace := scratch / "workspace").mkdir()
            route = StdioRoute(None, None, workspace, scratch / "home", None)
        else:
            route = HttpRoute(url, socket, _from_stdin() if token == "-" else token)
        # As Ctrl-C, so that the folder it made on the endpoint is removed.
        signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
        report = anyio.run(grade, route, level)
    session.show(report.as_json(), lambda screen: screen.conformance(report))
    return 0 if report.passed else 2


def _from_stdin() -> str:
    if sys.stdin and (token := sys.stdin.buffer.readline().decode(errors="replace").strip()):
        return token
    raise click.UsageError("--token - found no token on stdin.")
