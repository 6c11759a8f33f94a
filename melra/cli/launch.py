"""`melra launch`."""

from melra.cli.session import Session, command


@command()
def launch(session: Session) -> None:
    """Start an agent app whose every effect goes through MELRA.

    \b
    melra launch
    """
