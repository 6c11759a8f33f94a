"""`melra clients`."""

import click

from melra.cli.declaring import command, group
from melra.cli.session import Session


@command("list")
def list_(session: Session) -> None:
    """List them, newest first.

    \b
    melra clients list
    """
    from melra.server.clients import Clients

    views = [each.view() for each in reversed(Clients(session.runtime).current().values())]
    session.show({"clients": views}, lambda screen: screen.clients(views))


@command()
@click.argument("client")
def revoke(session: Session, client: str) -> None:
    """End a client's access, from its next request.

    What it has begun is not cancelled. To come back it needs a person's consent again.

    \b
    melra clients revoke 3f2a9c1e
    """
    from melra.server.clients import Clients

    view = Clients(session.runtime).revoke(client).view()
    session.show(view, lambda screen: screen.clients([view]))


@group({"Commands": (list_, revoke)}, invoke_without_command=True)
@click.pass_context
def clients(context: click.Context) -> None:
    """List and revoke the apps that signed in with OAuth.

    \b
    melra clients
    melra clients revoke 3f2a9c1e
    """
    if context.invoked_subcommand is None:
        context.invoke(list_)
