"""Sending a run a message from outside."""

from functools import partial
from typing import Any

from msgspec import DecodeError, json

from melra.api.lookup import open_run
from melra.api.runs import Check
from melra.core.commands import Command, Deliver
from melra.core.events import MessageDelivered
from melra.core.values import Reply
from melra.engine.jobs import Commit, Job
from melra.engine.proposals import OpenReader, Proposal
from melra.engine.runtime import Runtime
from melra.errors import UsageError
from melra.log.stream import Stream
from melra.pipeline.messages import checked_message, delivering
from melra.pipeline.waits import reply_of
from melra.values import codec

_IN_A_SHELL = "Put it in single quotes, or leave out --as-json to send text"


def typed(text: str, *, is_json: bool, remedy: str = _IN_A_SHELL) -> Reply:
    """A value from a command line. Plain JSON is kept as written, for a `Decimal`'s digits."""
    if not is_json:
        return Reply(text)
    try:
        value = json.decode(text)
    except (DecodeError, RecursionError) as error:
        raise UsageError("value_invalid", f"VALUE is not JSON: {error}. {remedy}") from None
    stored = reply_of(value, "VALUE")
    return Reply(text, True) if codec.is_plain(value) else stored


def delivery(topic: str, value: Any, key: str | None, by: str) -> Deliver:
    """It encodes the value, so it is not for the scheduler's thread."""
    topic, reply, key = checked_message(topic, value, key, "send")
    return Deliver(MessageDelivered(topic, reply, by, key))


def send(runtime: Runtime, run_id: str, message: Deliver, check: Check | None = None) -> Job[bool]:
    """Returns once it is durable. False if its key had been delivered before."""
    stream = open_run(runtime, run_id, partial(_addressee, runtime))

    def commands(reader: OpenReader) -> list[Command]:
        if check:
            check(stream.state)
        return delivering(runtime.journal.keys, reader, stream.state, message)

    return bool((yield Commit((Proposal(stream, commands, synced=True),))))


def _addressee(runtime: Runtime, run_id: str) -> Stream:
    """It stays in memory, so that the next message costs the same however long the run is."""
    journal = runtime.journal
    with journal.lock:
        stream = journal.shared[run_id]
        if not (stream.state.run and journal.leases.has(run_id)):
            journal.catch_up(stream)
    return stream
