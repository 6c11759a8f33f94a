"""Sending a run a message, and following what it emits."""

import json
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import click

from melra.cli.arguments import WholeNumber, refuse_placeholder
from melra.cli.declaring import command
from melra.cli.session import Session
from melra.cli.text import remark
from melra.cli.waiting import pause, quitting_on_a_closed_pipe
from melra.cli.workflow.common import UNFINISHED, run_argument
from melra.engine.options import Options

if TYPE_CHECKING:
    from collections.abc import Iterator

    from melra.shown import Json

_POLL_MS = 50


@command()
@run_argument(*UNFINISHED)
@click.argument("topic")
@click.argument("value", required=False)
@click.option("--as-json", is_flag=True, help="VALUE is JSON, whatever the receiver expects.")
@click.option("--key", metavar="KEY", help="A message with this key is delivered only once.")
def send(
    session: Session, run: str, topic: str, value: str | None, as_json: bool, key: str | None
) -> None:
    """Put a message in a run's inbox.

    Nothing executes. VALUE is text, unless the receiver's `returns` takes no text: it is then read
    as JSON. With no VALUE, the message holds None.

    \b
    melra workflow send chat-7 say "Where is my order?"
    melra workflow send o-42 paid '{"cents": 1250}' --as-json --key evt_81
    """
    from melra.api import messages
    from melra.api.exits import exits_after_a_message
    from melra.api.views.tasks import exit_view

    refuse_placeholder(topic, "TOPIC")
    refuse_placeholder(value, "VALUE")
    if as_json and value is None:
        raise click.UsageError("--as-json needs a VALUE.")
    given = None if value is None else messages.typed(value, is_json=as_json)
    message = messages.delivery(topic, given, key, session.operator)
    runtime, stream = session.runtime, session.open_run(run)
    is_new = runtime.wait_for(lambda _: messages.send(runtime, stream.id, message), Options())
    runtime.journal.catch_up(stream)
    exits, now = exits_after_a_message(stream.state), stream.state.the_run()
    view = {
        "workflowId": stream.id,
        "topic": topic,
        "delivered": is_new,
        "status": now.status.value,
        "unreceived": len(now.inbox.letters),
        "next": [exit_view(each, phrases=False) for each in exits],
    }
    if not (is_new or session.for_people):
        remark("a message with that key was delivered before, so this one was not")
    session.show(view, lambda screen: screen.delivery(stream.state, view, exits))


@command()
@run_argument()
@click.option("--after", type=WholeNumber(0), default=0, help="Begin after this offset.")
@click.option(
    "--topic", "topics", metavar="TOPIC", multiple=True, help="Only this topic. Repeatable."
)
def follow(session: Session, run: str, after: int, topics: tuple[str, ...]) -> None:
    """Show what a run emits, until it ends.

    It drives nothing. Values are shown as they are, but for those with the type of a secret. Piped,
    each update is one line of JSON.

    \b
    melra workflow follow chat-7 --topic token
    melra workflow follow chat-7 --after 120 --json
    """
    from melra.api.following import check_following

    run_id = session.run_id(run)
    check_following(session.runtime, run_id, after)
    pages = partial(_pages, session, run_id, after, topics)
    if session.for_people:
        _show(session, run_id, after, pages())
        return
    with quitting_on_a_closed_pipe():
        for page in pages():
            # Escaping all that is not ASCII keeps each on one line, and controls off a terminal.
            click.echo("\n".join(json.dumps(each, separators=(",", ":")) for each in page))


def _pages(
    session: Session, run_id: str, after: int, topics: tuple[str, ...]
) -> "Iterator[list[Json]]":
    from melra.api.feed import despite_outage
    from melra.api.following import Page, page_after
    from melra.api.views.updates import update_view

    while True:
        page: Page = []
        with despite_outage():
            page, has_ended = page_after(session.runtime.journal, run_id, after)
            if has_ended:
                return
        if not page:
            pause(_POLL_MS)
            continue
        after = page[-1][0]
        if wanted := [each for each in page if not topics or each[1].topic in topics]:
            yield [update_view(*each, reveal=True) for each in wanted]


def _show(session: Session, run_id: str, after: int, pages: "Iterator[list[Json]]") -> None:
    from melra.cli.render.talking import Transcript
    from melra.cli.stopping import Interrupted

    transcript = Transcript(session.screen)
    transcript.begin(run_id, _status(session, run_id))
    with suppress(KeyboardInterrupt):
        try:
            for page in pages:
                transcript.add(page)
                after = page[-1]["offset"]
        finally:
            transcript.end_line()
        transcript.end(run_id, _status(session, run_id))
        return
    raise Interrupted(f"the run is not affected. To go on from here, add --after {after}")


def _status(session: Session, run_id: str) -> str:
    with session.runtime.journal.read() as reader:
        return row.status if (row := reader.stream(run_id)) else "gone"
