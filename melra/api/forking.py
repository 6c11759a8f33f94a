"""Forking a run that has ended: a new one, which does again only what is safe to."""

from collections.abc import Iterable
from shlex import quote
from uuid import uuid4

from melra.api.lookup import open_run
from melra.api.runs import Check
from melra.core import commands as cmd
from melra.core import events as ev
from melra.core import forking
from melra.core.state import State
from melra.core.step import step
from melra.core.ties import Fork
from melra.core.values import is_text
from melra.effects.python.declaration import invalid
from melra.engine.forks import relatives_of
from melra.engine.needs import Leave, needs_of, withhold_leave
from melra.engine.planner import check_run_id
from melra.engine.proposals import OpenReader, Proposal
from melra.engine.runtime import Runtime
from melra.errors import Conflict
from melra.log.paging import paged
from melra.log.stream import Stream


def fork(
    runtime: Runtime,
    run_id: str,
    at: str,
    new_id: str | None = None,
    repeat: Iterable[str] = (),
    leave: Leave = withhold_leave,
    check: Check | None = None,
) -> Stream:
    """Nothing executes. A known `new_id` gives that fork, as it now stands.

    Its source's needs were allowed for that run alone, so `leave` is asked for them again.
    """
    check_run_id(new_id)
    if not is_text(at):
        raise invalid(f"at must be the id of a node, as in 'charge#1'; not {at!r:.80}")
    if (
        isinstance(repeat, str)
        or not isinstance(repeat, Iterable)
        or not all(map(is_text, repeat := tuple(repeat)))
    ):
        raise invalid(f"repeat must be a list of ids, as in ['charge#1']; not {repeat!r:.80}")
    journal, source = runtime.journal, open_run(runtime, run_id)
    wanted = Fork(source.id, at, tuple(sorted(set(repeat))))
    stream = journal.stream(new_id) if new_id else journal.new_stream()
    if not stream.state.sequence:
        if check:  # The commit is refused if the source has changed since.
            check(source.state)
        _create(runtime, source, stream, wanted, leave)
    stream.state.refuse_if_pruned()
    if not (stream.state.run and stream.state.run.created.fork == wanted):
        message = f"{stream.id} is the id of something other than this fork; choose another"
        raise Conflict("workflow_id_conflict", message)
    journal.sync(stream)
    return stream


def rehearse(runtime: Runtime, run_id: str, at: str) -> State:
    """What a fork there would begin as. Nothing is stored."""
    source, state = open_run(runtime, run_id), runtime.journal.new_stream().state
    step(state, _creation(runtime, source, Fork(source.id, at, ())), runtime.journal.now())
    return state


def _creation(runtime: Runtime, source: Stream, wanted: Fork) -> list[cmd.Command]:
    state = source.state
    if source.damage:
        raise source.damage
    forking.refuse_unless_forkable(
        state, wanted, relatives := [*relatives_of(runtime.journal, state)]
    )
    # A definition's nodes are taken as they were planned, before any expression was evaluated.
    records = () if state.the_run().is_program else source.records(paged(runtime.journal.read))
    added = [each.event for each in records if isinstance(each.event, ev.NodeAdded)]
    return forking.creation(state, wanted, str(uuid4()), added, relatives)


def _create(runtime: Runtime, source: Stream, stream: Stream, wanted: Fork, leave: Leave) -> None:
    state, creation = source.state, _creation(runtime, source, wanted)
    if needs := needs_of(state):
        leave(f"a fork of {state.id}", needs)

    def commands(reader: OpenReader) -> list[cmd.Command]:
        if not (creating.consulted and creating.consulted.sequence == state.sequence):
            message = f"{state.id} has moved on; see `melra workflow inspect {quote(state.id)}`"
            raise Conflict("workflow_changed", f"{message}, and fork it again")
        return [] if stream.state.sequence else creation

    creating = Proposal(stream, commands, synced=True, consults=source.id)
    runtime.committer.commit(creating)
