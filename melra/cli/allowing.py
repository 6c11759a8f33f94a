"""An operator's leave for what a definition needs beyond the policy."""

from typing import TYPE_CHECKING

import click

from melra.cli.session import Session
from melra.errors import Refused

if TYPE_CHECKING:
    from melra.policy.needs import Needs

allow_needs_option = click.option(
    "--allow-needs", is_flag=True, help="Widen the policy by the definition's `needs`, unasked."
)


def require_leave(session: Session, is_allowed: bool, subject: str, needs: "Needs | None") -> None:
    """Raises unless `--allow-needs` was given, or the person at the terminal agrees."""
    if needs is None or is_allowed:
        return
    if not session.can_ask:
        from melra.engine.needs import NotAllowed

        raise NotAllowed(subject, needs)
    from melra.cli.prompts import confirm
    from melra.cli.render.needs import show_needs

    show_needs(session.screen, subject, needs)
    if not confirm(session, "Allow that?"):
        raise not_confirmed()


def not_confirmed() -> Refused:
    return Refused("not_confirmed", "nothing was run, and nothing was stored")
