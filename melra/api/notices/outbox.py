"""What a subscriber is owed, in the one worker that holds it.

The log has its place and what is owed from before that, so whoever holds it next misses nothing.
That needs no bookmark: a crash that takes away rows that were read takes the later record too.
"""

import os
from collections.abc import Iterable
from functools import partial

from melra.api.notices.beginning import beginning, missed
from melra.api.notices.subscribers import Subscriber
from melra.core.commands import Command, KeepSubscription
from melra.core.events import SubscriptionKept
from melra.core.subscriptions import Occasion, SubscriptionTerms
from melra.engine.interruption import Interruption
from melra.engine.jobs import Call, Commit, Job
from melra.engine.proposals import Proposal
from melra.log.cursor import Cursor
from melra.log.journal import Journal
from melra.log.subscriptions import Subscription, occasions_in

# It bounds how long the worker's other jobs wait.
_PAGE_ROWS = 200
# With nothing to tell, it notes its place this seldom, since its stream is never pruned.
_ROWS_UNSAVED = 20_000


class Displaced(Exception):
    """Another worker holds the subscriber, or may."""


class Outbox:
    """Its methods are for jobs. Close it, whether or not it came to be held."""

    def __init__(self, journal: Journal, stream_id: str, subscriber: Subscriber) -> None:
        self.owed: dict[Occasion, None] = {}  # oldest first
        self._journal, self._stream = journal, journal.stream(stream_id)
        self._terms = SubscriptionTerms(subscriber.name, subscriber.statuses)
        self._stored: dict[Occasion, None] = {}
        self._last: SubscriptionKept | None = None
        self._cursor = Cursor(0)
        self._found_at = self._rows_unsaved = 0  # the position of the last occasion; rows since
        self._holder = os.urandom(12).hex()
        with journal.whole_store() as store:
            self._lock = store.lock(self._holder)

    def close(self) -> None:
        self._lock.remove()

    def hold(self, known: Subscription | None, stop: Interruption) -> Job[None]:
        """`known` is what the log says, and its holder has been found gone."""
        owed: Iterable[Occasion]
        if known:
            self._last, self._stored = known
            position, owed = known.last.position, known.owed
            if added := set(self._terms.statuses).difference(known.last.terms.statuses):
                more = yield Call(partial(missed, self._journal, added, position, stop))
                if more is None:
                    raise Displaced
                owed = [*owed, *more]
        elif begun := (yield Call(partial(beginning, self._journal, self._terms.statuses, stop))):
            position, owed = begun
        else:
            raise Displaced
        self._cursor = Cursor(position, is_kept=True)
        self.owed = {each: None for each in owed if each.status in self._terms.statuses}
        yield from self.save()

    @property
    def is_unsaved(self) -> bool:
        """Whether the next holder would repeat something, or have far to read."""
        return self.owed != self._stored or self._is_behind or self._rows_unsaved > _ROWS_UNSAVED

    @property
    def awaits_writers(self) -> bool:
        """Its place cannot pass what it has found until they end, and no news says when they do."""
        return self._cursor.floor < self._found_at

    @property
    def _is_behind(self) -> bool:
        return bool(self._last and self._last.position < min(self._found_at, self._cursor.floor))

    def read_on(self) -> Job[tuple[list[Occasion], bool]]:
        """The occasions in the next page, which are now owed, and whether there may be more."""
        journal = self._journal
        with journal.read() as reader:
            # Its whole store may have been replaced, by one that was moved here.
            own = reader.last_event(self._stream.id)
            if not (own and own.hash == self._stream.head_hash and self._lock.is_held):
                raise Displaced
            rows = self._cursor.advance_to_rows(reader, _PAGE_ROWS)
        found = list(occasions_in(journal.keys, rows, self._terms.statuses))
        if found:
            # Nobody is told of what a power cut could yet take back.
            yield from self._commit(synced=True)
        new = [occasion for _, occasion in found if occasion not in self.owed]
        self.owed |= dict.fromkeys(new)
        self._found_at = max([self._found_at, *(position for position, _ in found)])
        self._rows_unsaved += len(rows)
        return new, len(rows) == _PAGE_ROWS

    def save(self) -> Job[None]:
        """If that is lost for want of a sync, some are told again."""
        owed, sequence = dict(self.owed), self._stream.state.sequence + 1
        # The whole is written again once reading the changes would cost as much.
        if self._last and sequence - self._last.whole_at < len(owed):
            whole_at, stored = self._last.whole_at, self._stored
        else:
            whole_at, stored = sequence, {}
        added = tuple(each for each in owed if each not in stored)
        removed = tuple(each for each in stored if each not in owed)
        place = (self._terms, self._holder, self._cursor.floor)
        event = SubscriptionKept(*place, whole_at, added, removed)
        yield from self._commit(KeepSubscription(event, self._last), synced=self._last is None)
        if self._stream.state.last_entry is not event or self._stream.state.sequence != sequence:
            raise Displaced
        self._last, self._stored, self._rows_unsaved = event, owed, 0

    def _commit(self, *commands: Command, synced: bool) -> Job[None]:
        def while_held(reader: object) -> tuple[Command, ...]:
            # The lock ends with the connection, and so with any crash that could have lost rows.
            return commands if self._lock.is_held else ()

        given = while_held if commands else ()
        yield Commit((Proposal(self._stream, given, synced, is_quiet=True),))
        if not self._lock.is_held:
            raise Displaced
