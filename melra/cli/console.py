"""`melra console`."""

import io
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from melra.cli.arguments import PORT
from melra.cli.declaring import command
from melra.cli.serve import launch_browser, open_browser
from melra.cli.session import Session
from melra.cli.text import remark
from melra.errors import NotFound
from melra.extras import require

if TYPE_CHECKING:
    from melra.server.approving.invitations import Invitations

_LOOK_AGAIN_SECONDS = 0.5


@command()
@click.option(
    "--port",
    type=PORT,
    default=0,
    help="Listen on this port.  [default: any free one]",
)
@click.option(
    "--open", "opens", is_flag=True, help="Open it in a browser: the one that is running, if any."
)
@click.option("--link", is_flag=True, help="Only print a new link to the one that is running.")
def console(session: Session, port: int, opens: bool, link: bool) -> None:
    """See and settle runs and tasks, in a browser.

    It shows every workspace in the store, and records your decisions. It executes nothing. Each
    link works once: press Enter for another, or use --open or --link from elsewhere.

    \b
    melra console --open
    melra console --link
    """
    require("server", "melra console")
    import anyio

    from melra.server.approving.invitations import Invitations

    if (opens or link) and (
        running := Invitations.of_running_console(session.settings, port or None)
    ):
        _invite(session, running, opens=opens)
    elif link:
        message = f"no console is running for {session.settings.home}; start one: melra console"
        raise NotFound("console_not_running", message)
    else:
        anyio.run(partial(_serve, session, port, opens=opens))


def _invite(session: Session, invitations: "Invitations", *, opens: bool) -> None:
    link, page = invitations.invite(with_page=opens)
    shown = {"home": str(session.settings.home), "link": link}
    session.show(shown, lambda screen: screen.link(link))
    if opens:
        launch_browser(page.as_uri())


async def _serve(session: Session, port: int, *, opens: bool) -> None:
    import anyio

    from melra.engine.interruption import Interruption
    from melra.server.approving.app import make_app
    from melra.server.approving.door import Door, new_secret
    from melra.server.approving.invitations import Invitations
    from melra.server.http.site import on_port

    home, stopping = session.settings.home, Interruption()
    with (
        on_port(port, new_secret()) as site,
        closing(Invitations(session.settings, site.port or 0)) as invitations,
        anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals,
        ExitStack() as until_used,
    ):

        def on_use(news: str) -> None:
            with suppress(OSError):  # A page that has gone must not lock the operator out.
                until_used.close()
            remark(news)

        async def stopped() -> None:
            async with anyio.create_task_group() as group:
                if not has_a_home:
                    group.start_soon(_wait_for_a_home, invitations)
                if session.can_ask:
                    group.start_soon(_on_enter, lambda: session.screen.link(door.new_link()))
                await anext(signals)
                group.cancel_scope.cancel()
            stopping.request()

        door = Door(site.url, on_use, invitations.take)
        open_runtime = partial(session.open_runtime, long_lived=False)
        app = make_app(site, door, open_runtime, session.operator, stopping)
        has_a_home = _take_invitations(invitations)
        shown = {"home": str(home), "link": door.new_link()}
        session.show(shown, lambda screen: screen.console(shown))
        if opens:
            open_browser(until_used.enter_context(_private_page(shown["link"], home)))
        await site.serve(app, until=stopped)


def _take_invitations(invitations: "Invitations") -> bool:
    """False if there is no home for them yet."""
    try:
        return invitations.begin()
    except OSError as error:
        remark(f"`melra console --link` will not find this console: {error}")
        return True


async def _wait_for_a_home(invitations: "Invitations") -> None:
    import anyio

    while not _take_invitations(invitations):
        await anyio.sleep(_LOOK_AGAIN_SECONDS)


async def _on_enter(act: Callable[[], None]) -> None:
    import anyio

    terminal = sys.stdin.fileno()
    with suppress(OSError):  # The terminal has been lost, and the console goes on.
        while True:
            await anyio.wait_readable(terminal)
            if _is_in_the_background(terminal):
                await anyio.sleep(_LOOK_AGAIN_SECONDS)
            elif os.read(terminal, io.DEFAULT_BUFFER_SIZE):
                act()
            else:
                return


def _is_in_the_background(terminal: int) -> bool:
    """What is typed is then the shell's, and to read it would stop this process."""
    with suppress(OSError):  # It is not this process's controlling terminal.
        return os.tcgetpgrp(terminal) != os.getpgrp()
    return False


@contextmanager
def _private_page(link: str, home: Path) -> Iterator[str]:
    """It goes in the home if there is one, since no operation can read there."""
    from tempfile import NamedTemporaryFile

    from melra.server.approving.invitations import page_leading_to

    folder = home if home.is_dir() else None
    with NamedTemporaryFile("w", prefix="melra-console-", suffix=".html", dir=folder) as page:
        page.write(page_leading_to(link))
        page.flush()
        yield Path(page.name).as_uri()
