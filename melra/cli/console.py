"""`melra console`."""

from melra.cli.session import Session, command


@command()
def console(session: Session) -> None:
    """Approve or reject what waits, in a browser.

    \b
    melra console
    """
