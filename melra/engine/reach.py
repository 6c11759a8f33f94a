"""The part of a commit that reaches other streams: a child, a parent, an addressee, or updates."""

from collections.abc import Sequence
from functools import partial

from msgspec import Struct

from melra.core.commands import Command, CreateRun, Deliver, Log, StoreUpdates
from melra.core.outgoing import outgoing, sorted_out
from melra.engine.proposals import Batch, Masking, Proposal, apply, resend_lost_outcomes
from melra.errors import LogDamaged
from melra.log.appender import Appender
from melra.log.journal import Journal
from melra.log.projections import transcripts_of, updates_of
from melra.log.stream import Stream

# The record that calls for one of these says that it has happened. Any other may be refused.
_PROMISED = (CreateRun, Deliver)


class Reach(Struct):
    """Of one attempt at a transaction."""

    _journal: Journal
    _appender: Appender
    _now: int
    _mask: Masking | None
    others: Batch  # each with what it was given
    taken: dict[Stream, int]  # how much of what was unsent
    waiting: dict[str, list[Command]] = {}  # by stream, so that each is turned to once

    def apply_leftovers(self, stream: Stream) -> None:
        """Ahead of its proposals, so that no outcome is in the log before its step's updates."""
        if stream.unsent:
            self._take_unsent(stream)
        if stream.kept:
            mask = self._mask and partial(self._mask, stream)
            for again in resend_lost_outcomes(self._appender, stream, self._now, mask):
                self.pass_on(again)

    def _take_unsent(self, stream: Stream) -> None:
        unsent = stream.unsent[:]
        self.taken[stream] = len(unsent)
        try:
            self._appender.turn_to(stream)
        except LogDamaged:
            if self._appender.is_torn:
                raise
            return
        own, updates, lines = sorted_out(stream.state, unsent)
        if own:
            apply(self._appender, Proposal(stream, own, False), self._now, None)
        if updates:
            stream.unsent.updates = self._leave_for(updates_of(stream.id), updates)
        if lines:
            stream.unsent.transcripts = self._leave_for(transcripts_of(stream.id), lines)

    def _leave_for(self, stream_id: str, command: Command) -> Stream:
        self.waiting.setdefault(stream_id, []).append(command)
        self._journal.shared.offer(stream := self._journal.shared[stream_id])
        return stream

    def consult(self, proposal: Proposal) -> None:
        """Gives it the current state of the stream that it names, unless that is damaged."""
        assert proposal.consults
        stream = self._touch(proposal.consults, ())
        try:
            self._appender.turn_to(stream)
            proposal.consulted = None if stream.damage else stream.state
        except LogDamaged:
            if self._appender.is_torn:
                raise
            proposal.consulted = None

    def pass_on(self, proposal: Proposal) -> None:
        if not (proposal.records and proposal.stream.state.run):
            return
        for stream_id, command in outgoing(proposal.stream.state, proposal.records):
            if stream_id == proposal.consults:
                self._give(stream_id, [command])  # before it can change
            else:
                self.waiting.setdefault(stream_id, []).append(command)

    def finish(self) -> None:
        while self.waiting:
            waiting, self.waiting = self.waiting, {}
            for stream_id, commands in waiting.items():
                self._give(stream_id, commands)

    def _give(self, stream_id: str, commands: Sequence[Command]) -> None:
        stream = self._touch(stream_id, commands)
        mask = self._mask and partial(self._mask, stream)
        # A run is created whole. Otherwise one command's refusal is no reason to drop the next.
        for some in [commands] if stream.is_new else ([each] for each in commands):
            self.others[stream].append(proposal := Proposal(stream, some, False))
            apply(self._appender, proposal, self._now, mask)
            if proposal.error and isinstance(some[0], _PROMISED):
                raise proposal.error
            if proposal.records and (run := stream.state.run):
                if not (stream.is_new or self._journal.leases.has(stream_id)):
                    self._appender.writer.announce()
                if run.is_tied:
                    self.pass_on(proposal)

    def _touch(self, stream_id: str, commands: Sequence[Command]) -> Stream:
        journal, writer = self._journal, self._appender.writer
        stream = self._appender.turned_to(stream_id) or journal.shared[stream_id]
        kind = type(commands[0]) if commands else None
        if stream in self.others:
            return stream
        self.others[stream] = []
        writer.keep_whole()
        if kind is CreateRun:
            stream.is_new = not stream.state.sequence
        elif journal.is_shared and not self._appender.turned_to(stream_id):
            is_own = kind in (StoreUpdates, Log) and stream.state.sequence
            if not is_own and needs_holding(journal, stream_id):
                writer.hold([stream_id])
        return stream


def needs_holding(journal: Journal, stream_id: str) -> bool:
    """Unless this process drives it undisturbed, it is likely to have moved."""
    return not journal.leases.has(stream_id) or bool(journal.shared[stream_id].contention)
