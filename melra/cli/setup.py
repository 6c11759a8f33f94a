"""`melra setup`."""

from melra.cli.session import Session, command


@command()
def setup(session: Session) -> None:
    """Register MELRA with your agent apps.

    \b
    melra setup
    """
