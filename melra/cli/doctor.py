"""`melra doctor`: checking this installation."""

from melra.cli.declaring import command
from melra.cli.session import Session


@command()
def doctor(session: Session) -> int:
    """Check this installation, and say how to mend it.

    It changes nothing. A warning is about something optional. Exits 2 if something has failed.

    \b
    melra doctor
    MELRA_MODE=enforced melra doctor
    """
    from melra.checkup.doctor import examine

    view = examine(session.environment)
    session.show(view, lambda screen: screen.diagnosis(view))
    return 0 if view["ready"] else 2
