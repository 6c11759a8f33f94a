"""A task's permits: asking for them with its intent, and giving them back with its outcome."""

from collections.abc import Sequence
from contextvars import Context
from functools import partial
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from melra.core import commands as cmd
from melra.core.events import PermitsTaken, Record
from melra.core.limits import Demand, LimitUse, Ticket, demands_of
from melra.effects.python import context
from melra.effects.python.limits import has_keys
from melra.engine.deadlocks import awaited_place, refuse_endless_wait
from melra.engine.jobs import Call, Job, despite_shortage
from melra.engine.owner import Owner
from melra.engine.prepared import PreparedRequest
from melra.errors import UsageError
from melra.log.limits import is_deadlocked, turn_of
from melra.log.store import Reader
from melra.loops import Promise


class Permits(Struct, eq=False):
    _owner: Owner
    demands: tuple[Demand, ...]
    _process: str
    _task_id: str = ""
    _runs_on: Promise[Any] | None = None

    @classmethod
    def wanted_by(cls, owner: Owner, prepared: PreparedRequest) -> Job["Permits"]:
        runtime, step = owner.runtime, prepared.step
        may_block = step is not None and has_keys(step.limits)
        uses: Sequence[LimitUse] = (yield Call(prepared.limits)) if may_block else prepared.limits()
        yield from runtime.granter.declare(use.terms for use in uses)
        process = yield from despite_shortage(partial(_show_presence, owner))
        runtime.granter.start(owner.stream)
        demands = demands_of(uses)
        if callee := prepared.callee:
            callee.context = (callee.context or owner.options.context).copy()
            callee.context.run(context.hold, demands)
        return cls(owner, demands, process)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """The granter takes back what was not returned, once the call is no longer running."""
        reclaimer = self._owner.runtime.granter.reclaimer
        if self._runs_on:
            self._runs_on.add_done_callback(lambda _: reclaimer.end(self))
        else:
            reclaimer.end(self)

    def turn(self, reader: Reader, task_id: str) -> cmd.Turn:
        """In the intent's transaction."""
        runtime, self._task_id = self._owner.runtime, task_id
        runtime.granter.reclaimer.begin(self, task_id)
        turn = turn_of(runtime.journal, reader, self._owner.stream.state, task_id, self.demands)
        return replace(turn, process=self._process)

    def returning(self, intent: list[Record], runs_on: Promise[Any] | None) -> list[cmd.Command]:
        """To go with its outcome, unless it has timed out on a thread that `runs_on`."""
        self._runs_on = runs_on or self._runs_on
        taken = (each for each in intent if type(each.event) is PermitsTaken and not runs_on)
        return [cmd.ReturnPermits(self._task_id, each.sequence) for each in taken]

    def refuse_deadlock(self, label: str) -> None:
        """If its task has got in line."""
        state, journal = self._owner.stream.state, self._owner.runtime.journal
        ticket = state.tickets.get(self._task_id)
        refuse_to_wait_for_ever(ticket, self._owner.options.context, label)
        if state.run and state.run.depth and awaited_place(ticket):
            refuse_endless_wait(journal, state.id, label)
        if not (state.run and state.run.has_permits and (wanted := awaited_place(ticket))):
            return
        with journal.read() as reader:
            if is_deadlocked(journal.keys, reader, wanted, journal.now()):
                raise UsageError(
                    "limit_deadlock",
                    f"{label} would wait for the limit {wanted.limit}, which is full of runs that "
                    "wait for each other. Cancel one, and keep each limit to workflows or to steps",
                )


def refuse_to_wait_for_ever(ticket: Ticket | None, its_context: Context, label: str) -> None:
    if (wanted := awaited_place(ticket)) and wanted in context.enclosing_demands(its_context):
        raise UsageError(
            "limit_deadlock",
            f"{label} would wait for the limit {wanted.limit}, which is full, inside a run or a "
            "step that holds a place in it. Give it another limit, or enqueue it and do not wait",
        )


def _show_presence(owner: Owner) -> str:
    with owner.runtime.journal.lock:
        return owner.runtime.journal.leases.show_presence()
