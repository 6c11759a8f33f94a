"""`melra probe`: testing an agent's box from inside."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click

from melra.cli.declaring import command
from melra.cli.session import Session

_FOLDER = click.Path(path_type=Path, readable=False, file_okay=False)


def _targets(context: click.Context, parameter: Any, texts: tuple[str, ...]) -> list[Any]:
    return [Path(text) if text.startswith(("/", "./")) else _address(text) for text in texts]


def _address(text: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{text}")
        if parts.hostname and parts.port and parts.netloc == text and "@" not in text:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise click.BadParameter("write HOST:PORT, [IPv6]:PORT, or the path of a Unix socket.")


@command()
@click.option(
    "--workspace",
    type=_FOLDER,
    metavar="DIR",
    help="The server's workspace.  [default: MELRA_WORKSPACE, or this directory]",
)
@click.option(
    "--home", type=_FOLDER, metavar="DIR", help="The server's home.  [default: MELRA_HOME]"
)
@click.option(
    "--connect",
    "targets",
    multiple=True,
    metavar="HOST:PORT",
    callback=_targets,
    help="Something that the agent should not reach, or a Unix socket's path. Repeatable.",
)
def probe(session: Session, workspace: Path | None, home: Path | None, targets: list[Any]) -> int:
    """Test an agent's box, from inside it.

    It tries what the agent should only be able to do through MELRA: write the workspace, read
    MELRA's home, start a shell, and connect to what you name. Exits 2 if any of that works.

    \b
    melra probe --workspace /srv/project --home /var/lib/melra
    melra probe --connect db.internal:5432
    """
    from melra.checkup import probe as probing

    settings = session.settings
    # The usual place is this user's own. That it is empty says nothing about the server's.
    is_known = os.environ.get("MELRA_HOME") or os.path.exists(settings.home)
    home = home or (settings.home if is_known else None)
    tries = probing.probe((workspace or settings.workspace or Path()).absolute(), home, targets)
    doors = {each.door for each in tries}
    view = {
        "open": probing.Door.OPEN in doors,
        "complete": probing.Door.UNTESTED not in doors,
        "checks": [
            {"name": name, "status": door, "detail": detail} for name, door, detail in tries
        ],
    }
    session.show(view, lambda screen: screen.probing(view))
    return 2 if view["open"] else 0
