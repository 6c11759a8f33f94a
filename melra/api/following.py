"""Following what a run emits, from any process."""

from dataclasses import dataclass
from typing import Any

from msgspec import json

from melra.api.lookup import has_run, no_such_run
from melra.core.events import Emitted
from melra.core.machines.run import ENDED
from melra.effects.python.declaration import invalid
from melra.engine.jobs import Job, Signal, Wait
from melra.engine.options import Options
from melra.engine.runtime import Runtime
from melra.errors import StoreError, UsageError
from melra.log.journal import Journal
from melra.log.projections import updates_of
from melra.log.store import EVERY_ROW, UNREACHABLE, StreamKind
from melra.log.updates import updates_after
from melra.values import codec

Page = list[tuple[int, Emitted]]
_OUTAGE_SECONDS = 0.25


@dataclass(frozen=True, slots=True)
class Update:
    """Something that a run has emitted. Follow it again `after` this `offset` to miss nothing."""

    offset: int
    topic: str
    value: Any
    node_id: str | None  # these two are a step's
    attempt: int | None


def as_update(offset: int, emitted: Emitted) -> Update:
    """A follower need not have the run's code, so an object comes as a dict of its fields."""
    value = codec.decode(json.decode(emitted.value), None, f"update {offset}")
    return Update(offset, emitted.topic, value, emitted.node_id, emitted.attempt)


def check_following(runtime: Runtime, run_id: str, after: int) -> None:
    if type(after) is not int or not 0 <= after < EVERY_ROW:
        raise invalid(f"after must be an update's offset, or 0; not {after!r:.80}")
    if not has_run(runtime, run_id):
        raise no_such_run(run_id)


def page_after(journal: Journal, run_id: str, after: int) -> tuple[Page, bool]:
    """The next updates that are there now, and whether the run has ended with no more."""
    with journal.read() as reader:
        if page := updates_after(journal.keys, reader, run_id, after):
            return page, False
        row = reader.stored_stream(run_id)
    if row and row.kind == StreamKind.PRUNED:
        journal.stream(run_id).state.refuse_if_pruned()
    return [], row is None or row.status in ENDED


def next_page(runtime: Runtime, run_id: str, after: int, options: Options) -> Job[Page]:
    """Waits for one. It is empty once the run has ended."""
    signal, watcher = Signal(), runtime.watcher
    with (
        options.interruption.listeners.including(signal.set),
        watcher.watching(run_id, signal.set),
        watcher.watching(updates_of(run_id), signal.set),
        watcher.closely(),
    ):
        while not options.interruption.requested:
            try:
                page, has_ended = page_after(runtime.journal, run_id, after)
            except StoreError as error:
                if error.code != UNREACHABLE:
                    raise
                yield Wait(signal, _OUTAGE_SECONDS)
                continue
            if page or has_ended:
                return page
            watcher.expect_news()
            yield Wait(signal)
    raise UsageError("engine_closed", f"this engine has been closed; follow again, after={after}")
