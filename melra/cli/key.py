"""`melra key`."""

from pathlib import Path

import click

from melra.cli.arguments import refuse_placeholder
from melra.cli.declaring import command, group
from melra.cli.session import Session


def _real_name(context: click.Context, parameter: click.Parameter, text: str) -> Path:
    refuse_placeholder(text, "PATH")
    return Path(text).absolute()


path_argument = click.argument("path", type=click.Path(readable=False), callback=_real_name)


@command()
@path_argument
def export(session: Session, path: Path) -> None:
    """Copy the store's key to a private file. No backup can be read without it.

    Keep that file on another disk or machine, apart from the backups.

    \b
    melra key export /mnt/keys/payload.key
    """
    from melra.log import keyexport

    location = session.settings.location
    keyexport.export(location, session.open_even_if_moved(), path)
    view = {
        "path": str(path),
        "key": location.key_source,
        "note": "Whoever has this file can read the store and its backups. Keep it on another "
        "disk or machine, apart from them.",
    }
    session.show(view, lambda screen: screen.key_export(view))


@group({"Commands": (export,)})
def key() -> None:
    """Keep a copy of the key that seals the store."""
