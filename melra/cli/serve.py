"""`melra serve`."""

import os
import sys
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from melra.cli.arguments import PORT, app_option
from melra.cli.declaring import command
from melra.cli.lifespans import lifespans_of_apps
from melra.cli.session import Session
from melra.cli.stopping import stopping_gently
from melra.cli.text import remark, stdout_to_stderr
from melra.errors import ConfigurationError
from melra.extras import require

if TYPE_CHECKING:
    from melra.server.http.site import Site
    from melra.server.service import Service

DEFAULT_PORT = 7457


@command()
@click.option("--http", is_flag=True, help="Listen on loopback, with the console and the JSON API.")
@click.option(
    "--port",
    type=PORT,
    help=f"With --http; 0 takes any free one.  [default: MELRA_HTTP_PORT, or {DEFAULT_PORT}]",
)
@click.option("--open", "opens", is_flag=True, help="With --http: open the console in a browser.")
@click.option(
    "--socket",
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="Speak HTTP on a Unix socket that only you can use.",
)
@click.option(
    "--reveal-updates",
    "reveals",
    is_flag=True,
    help="Over HTTP: let the token see what every run emits, and not only its own.",
)
@app_option
def serve(
    session: Session, http: bool, port: int | None, opens: bool, socket: Path | None, reveals: bool
) -> None:
    """Serve this workspace to agents, over MCP.

    By default it speaks on stdin and stdout, for an agent's app to start. Over HTTP every request
    needs a token: MELRA_HTTP_TOKEN, or else a new one that it prints.

    \b
    melra serve
    melra serve --http --open
    melra serve --socket melra.sock --app steps.py
    """
    if (port is not None or opens) and (socket or not http):
        raise click.UsageError("--port and --open go with --http, and not with --socket.")
    if reveals and not (http or socket):
        raise click.UsageError("--reveal-updates goes with --http or --socket.")
    require("server", "melra serve")
    if http or socket:
        _serve_http(session, port, socket, opens=opens, reveals=reveals)
    else:
        _serve_stdio(session)


def _serve_stdio(session: Session) -> None:
    import anyio

    from melra.server import stdio

    if sys.stdin is None:
        raise ConfigurationError("stdin_closed", "MCP needs stdin; or use `melra serve --http`")
    service = _service(session)
    if sys.stdin.isatty():
        remark("waiting for MCP on stdin. For the console, use `melra serve --http --open`")
    source, sink = stdio.take_over()
    with _stopping(service), lifespans_of_apps(service.stopping), stdout_to_stderr():
        anyio.run(stdio.serve, service, source, sink)


def _serve_http(
    session: Session, port: int | None, socket: Path | None, *, opens: bool, reveals: bool
) -> None:
    import anyio

    from melra.engine.settings import switch
    from melra.server.http import app, site

    token = site.token_from(os.environ.get("MELRA_HTTP_TOKEN"))
    oauth = switch(os.environ, "MELRA_HTTP_OAUTH", default=True) and socket is None
    service = _service(session, reveals_updates=reveals)
    listening = site.on_socket(socket, token) if socket else site.on_port(_port(port), token)
    with listening as at, _stopping(service), lifespans_of_apps(service.stopping):
        _announce(session, service, at, socket, opens=opens)
        with stdout_to_stderr():
            anyio.run(partial(app.serve, service, at, oauth=oauth))


def _service(session: Session, *, reveals_updates: bool = False) -> "Service":
    from melra.engine.modes import require_sandbox_if_enforced
    from melra.engine.settings import switch
    from melra.server.service import Service

    ordinary_names = switch(os.environ, "MELRA_HARNESS_TOOLS", default=False)
    runtime = session.open_runtime(long_lived=True, serves=True)
    runtime.policies.root_for_new_work()  # A workspace that is refused should leave no store.
    require_sandbox_if_enforced(runtime)
    runtime.ensure_store()
    return Service(
        runtime,
        session.open_runtime(long_lived=False),
        ordinary_names=ordinary_names,
        reveals_updates=reveals_updates,
    )


def _stopping(service: "Service") -> AbstractContextManager[None]:
    return stopping_gently(service.stopping, is_program=True, waits_for_steps=False)


def _announce(
    session: Session, service: "Service", at: "Site", socket: Path | None, *, opens: bool
) -> None:
    shown = {"workspace": service.workspace}
    if socket:
        shown["socket"] = str(socket.absolute())
    else:
        shown |= {"url": f"{at.url}/mcp", "console": at.url + at.console_path}
    if not os.environ.get("MELRA_HTTP_TOKEN"):
        shown["token"] = at.token
    session.show(shown, lambda screen: screen.serving(shown))
    if opens:
        open_browser(shown["console"])


def open_browser(url: str) -> None:
    from melra.loops import in_thread

    in_thread(partial(launch_browser, url))  # It may wait for the browser, which waits for us.


def launch_browser(url: str) -> None:
    import webbrowser

    if not webbrowser.open(url):
        remark("no browser was found; open the console's link yourself")


def _port(given: int | None) -> int:
    if given is not None:
        return given
    text = os.environ.get("MELRA_HTTP_PORT", "").strip()
    try:
        return PORT.convert(text or DEFAULT_PORT, None, None)
    except click.BadParameter as bad:
        message = f"MELRA_HTTP_PORT is {text!r:.40}; {bad.message}"
        raise ConfigurationError("setting_invalid", message) from None
