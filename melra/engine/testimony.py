"""Recording the outcome of a change, however long the database is away.

Nobody else knows it. Were it dropped, a person might have to find it out again.
"""

import math
import time
from collections.abc import Sequence

from melra.core.commands import Command
from melra.core.events import Record
from melra.engine.committer import Committer, OpenReader, Proposal
from melra.engine.options import STOP_GRACE_SECONDS, Interruption
from melra.errors import StoreError
from melra.log.store import UNREACHABLE, EventRow
from melra.log.stream import Stream
from melra.notices import LOG

_RETRY_SECONDS = 0.25
_MAY_PASS = (UNREACHABLE, "store_busy")


def testify(
    committer: Committer, stream: Stream, commands: Sequence[Command], interruption: Interruption
) -> list[Record]:
    """It gives up only a little while after its process has been asked to stop."""
    unconfirmed: list[EventRow] = []

    def unless_recorded(reader: OpenReader) -> Sequence[Command]:
        # A commit whose answer was lost may have landed, and a second report would be a conflict.
        stored = (reader().events(stream.id, row.sequence - 1, 1) == [row] for row in unconfirmed)
        return () if any(stored) else commands

    gives_up_at: float | None = None
    while True:
        proposal = Proposal(stream, unless_recorded if unconfirmed else commands, synced=False)
        try:
            return committer.commit(proposal)
        except StoreError as error:
            if error.code not in _MAY_PASS or time.monotonic() >= (gives_up_at or math.inf):
                raise
            if gives_up_at is None:
                gives_up_at = math.inf
                _say_why_it_waits(stream, error)
        if interruption.requested:
            gives_up_at = min(gives_up_at, time.monotonic() + STOP_GRACE_SECONDS)
        if proposal.last_row:
            unconfirmed.append(proposal.last_row)
        time.sleep(_RETRY_SECONDS)


def _say_why_it_waits(stream: Stream, error: StoreError) -> None:
    message = "melra: waiting for the database, to record an outcome in %s (%s)"
    LOG.warning(message, stream.id, error.code)
