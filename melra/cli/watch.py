"""`melra watch`: events from every process, as they are appended."""

import json
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NoReturn

import click

from melra.cli.arguments import WholeNumber
from melra.cli.completion import run_ids
from melra.cli.declaring import command
from melra.cli.session import Session
from melra.cli.text import remark, silence
from melra.cli.waiting import pause

if TYPE_CHECKING:
    from melra.api.feed import Entry, Feed
    from melra.log.bookmarks import Cursors

_POLL_MS = 200


@command()
@click.argument("run", required=False, shell_complete=run_ids())
@click.option(
    "--last",
    type=WholeNumber(0),
    default=10,
    show_default=True,
    help="Begin with up to this many earlier events.",
)
@click.option(
    "--after",
    "cursor",
    metavar="CURSOR",
    help="Begin after the line that had this `cursor`, in place of --last.",
)
def watch(session: Session, run: str | None, last: int, cursor: str | None) -> None:
    """Show events as they happen, until stopped.

    It shows those of RUN, or of every run and task, whichever process drives them. They are
    redacted. Piped, each is one line of JSON, with a cursor from which to go on later.

    \b
    melra watch
    melra watch release-42 | jq -r .type
    melra watch --after "$(cat last-cursor)" >> events.jsonl
    """
    with _until_stopped():
        _follow(session, *_open_feed(session, run, last, cursor))


def _open_feed(
    session: Session, run: str | None, last: int, cursor: str | None
) -> tuple["Feed", "Cursors"]:
    from melra.api.feed import Feed
    from melra.log.bookmarks import Cursors

    runtime = session.runtime
    run_id = _run_id(session, run) if run else None
    if not run and session.for_people:
        session.screen.prose(
            (f"Watching {runtime.settings.database or runtime.settings.home}. Ctrl-C stops.", "dim")
        )
    if cursor is None and not runtime.journal.is_stored:
        while not runtime.notice_store():
            pause(_POLL_MS)
        last = sys.maxsize  # All that a new store holds has happened since the watching began.
    with runtime.journal.read() as reader:
        cursors = Cursors(runtime.journal.keys, reader, run_id)
        bookmark = None if cursor is None else cursors.bookmark_of(cursor)
        pruned = reader.count_pruned(bookmark.floor) if bookmark and not run_id else 0
    feed = Feed(runtime.journal, run_id, last, after=bookmark)
    if pruned:
        remark(f"pruning has taken events that came after that cursor, of runs or tasks: {pruned}")
    if feed.has_gone_back:
        remark(
            "the event of that cursor has been pruned, or lost in a crash or a restore. So this "
            "begins earlier, and may repeat events"
        )
    return feed, cursors


def _run_id(session: Session, prefix: str) -> str:
    from melra.api.lookup import has_run

    run_id = session.run_id(prefix)
    if not has_run(session.runtime, run_id):
        remark(f"no run is {run_id} yet; waiting for it")
    elif session.for_people:
        session.screen.prose((f"Watching run {run_id}. Ctrl-C stops.", "dim"))
    return run_id


def _follow(session: Session, feed: "Feed", cursors: "Cursors") -> NoReturn:
    from melra.api.feed import despite_outage

    while True:
        with despite_outage():
            while entries := feed.read():
                for entry in entries:
                    _show(session, entry, cursors)
        pause(_POLL_MS)


def _show(session: Session, entry: "Entry", cursors: "Cursors") -> None:
    if session.for_people:
        session.screen.feed_entry(entry)
    else:
        line = entry.event | {"cursor": cursors.text_of(entry.bookmark)}
        # Escaping all that is not ASCII keeps each event on one line, for any reader.
        click.echo(json.dumps(line, separators=(",", ":")))


@contextmanager
def _until_stopped() -> Iterator[None]:
    """Being stopped is how it ends, and so is no failure."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt, BrokenPipeError):
            yield
        # What is left in the buffer must not keep it waiting for a reader.
        silence(sys.stdout)
    finally:
        signal.signal(signal.SIGTERM, previous)
