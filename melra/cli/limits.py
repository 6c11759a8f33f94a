"""`melra limits`."""

import click

from melra.cli.arguments import limit_option, page_size
from melra.cli.declaring import command
from melra.cli.session import Session


@command()
@click.argument("name", required=False)
@click.option("--reveal", is_flag=True, help="Show the key of each holder and waiter.")
@limit_option
def limits(session: Session, name: str | None, reveal: bool, limit: int | None) -> None:
    """Show each limit, or who holds one and who waits for it.

    \b
    melra limits
    melra limits provider --reveal
    """
    from melra.api.limits import inspect_limit, list_limits

    if reveal and name is None:
        raise click.UsageError("--reveal shows the keys of one limit; give its NAME.")
    journal, most = session.runtime.journal, page_size(session, limit)
    if name is None:
        listing = list_limits(journal, most)
        session.show(listing, lambda screen: screen.limits(listing))
    else:
        view = inspect_limit(journal, name, most, reveal=reveal)
        session.show(view, lambda screen: screen.limit(view))
