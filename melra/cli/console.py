"""`melra console`."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import click

from melra.cli.arguments import PORT
from melra.cli.declaring import command
from melra.cli.serve import open_browser
from melra.cli.session import Session
from melra.cli.text import remark
from melra.extras import require


@command()
@click.option(
    "--port",
    type=PORT,
    default=0,
    help="Listen on this port.  [default: any free one]",
)
@click.option("--open", "opens", is_flag=True, help="Open it in a browser.")
def console(session: Session, port: int, opens: bool) -> None:
    """Approve or reject what waits, in a browser.

    It shows the exact operation of each task in this home that awaits approval, and records your
    decision. It executes nothing. The link that it prints works once, in one tab.

    \b
    melra console --open
    melra console --port 7458
    """
    require("server", "melra console")
    import anyio

    anyio.run(partial(_serve, session, port, opens=opens))


async def _serve(session: Session, port: int, *, opens: bool) -> None:
    import anyio

    from melra.api.approval_queue import ApprovalQueue
    from melra.server.approving.app import make_app
    from melra.server.approving.door import Door, new_secret
    from melra.server.http.site import on_port

    approval_queue, home = ApprovalQueue(session.runtime, session.operator), session.settings.home
    with (
        on_port(port, new_secret()) as site,
        anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals,
        ExitStack() as until_used,
    ):

        def on_use(news: str) -> None:
            with suppress(OSError):  # A page that has gone must not lock the operator out.
                until_used.close()
            remark(news)

        door = Door(site, on_use)
        shown = {"home": str(home), "link": door.link}
        session.show(shown, lambda screen: screen.console(shown))
        if opens:
            open_browser(until_used.enter_context(page_leading_to(door.link, home)))
        await site.serve(
            make_app(site, door, approval_queue, session.open_runtime(long_lived=False)),
            until=partial(anext, signals),
        )


@contextmanager
def page_leading_to(link: str, home: Path) -> Iterator[str]:
    """Anybody can read a browser's arguments, so it is given a private file and not the link.

    The file goes in the home if there is one, since no operation can read there.
    """
    from tempfile import NamedTemporaryFile

    folder = home if home.is_dir() else None
    with NamedTemporaryFile("w", prefix="melra-console-", suffix=".html", dir=folder) as page:
        page.write(f'<!doctype html><meta http-equiv="refresh" content="0; url={link}">')
        page.flush()
        yield Path(page.name).as_uri()
