"""`melra hosts`."""

import click

from melra.cli.arguments import limit_option, page_size
from melra.cli.declaring import command, group
from melra.cli.session import Session
from melra.errors import Refused

_DANGER = (
    "Other hosts will believe a check that says its changes did not land, and make them again. "
    "If it is only cut off or frozen, they can happen twice."
)


@command("list")
@limit_option
def list_(session: Session, limit: int | None) -> None:
    """List them, with the dead that have left something first.

    \b
    melra hosts list --limit 100
    """
    from melra.api.hosts import survey
    from melra.api.views.hosts import hosts_view

    hosts = survey(journal := session.runtime.journal)
    view = hosts_view(hosts, journal.host if hosts else None, page_size(session, limit))
    session.show(view, lambda screen: screen.hosts(view))


@command()
@click.argument("host")
@click.option("--yes", is_flag=True, help="Do not ask: you know that it is gone for good.")
def retire(session: Session, host: str, yes: bool) -> None:
    """Say that a host is gone for good.

    Other hosts then settle what it has left. Make sure first: if it is only cut off, a change that
    it had begun can happen twice. It covers nothing that the host starts later, and is safe to
    repeat.

    \b
    melra hosts retire web-7f9c4-3f2a9c1e04b7
    """
    from melra.api import hosts
    from melra.api.views.hosts import host_view, retirement_view
    from melra.cli.prompts import confirm

    found = hosts.retirable(session.runtime.journal, host)
    if found.to_retire and not yes:
        if not session.can_ask:
            message = f"nothing was retired. {_DANGER} If it is gone for good, add --yes"
            raise Refused("confirmation_required", message)
        session.screen.host_at_stake(host_view(found), _DANGER)
        if not confirm(session, "Is it gone for good?"):
            raise Refused("confirmation_required", "nothing was retired")
    view = retirement_view(found, hosts.retire(session.runtime, found, session.operator))
    session.show(view, lambda screen: screen.retirement(view))


@group({"Commands": (list_, retire)}, invoke_without_command=True)
@click.pass_context
def hosts(context: click.Context) -> None:
    """List the store's hosts, and retire one that is gone.

    \b
    melra hosts
    melra hosts retire web-7f9c4-3f2a9c1e04b7
    """
    if context.invoked_subcommand is None:
        context.invoke(list_, limit=None)
