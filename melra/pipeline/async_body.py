"""An async body. It hears of its calls and timers one at a time, in the order of the log.

After each, its loop runs until it is idle. So a replay meets the same things in the same order,
and makes the same calls. A call that is not over in the record starts once all of that is heard.

The body runs on a shared thread, while the job in `advance` waits for it. What those two share
needs no lock, and the rest belongs to the scheduler's thread.
"""

import asyncio
import math
import weakref
from collections.abc import Callable, Coroutine
from functools import partial
from heapq import heappop, heappush
from typing import Any, Protocol
from zlib import crc32

from melra.core.commands import FireTimer
from melra.core.plan import Join
from melra.core.state import End, Node, State
from melra.core.talking import awaits_a_run
from melra.effects.python.context import here
from melra.engine.jobs import Call, Job, Kind, Signal, Wait
from melra.pipeline.body_loop import BodyLoop
from melra.pipeline.pending import not_awaited
from melra.pipeline.replay import SHORT_WAIT_MS, Replay
from melra.pipeline.scope import Scope, Unwind, diverged
from melra.pipeline.slots import SlotQueues, give_up_slots, take_free_slots

_ROUNDS_OF_CANCELLING = 10
_LONGEST_DELAY_SECONDS = 100 * 365 * 24 * 3600


class Awaited(Protocol):
    """A call or a map."""

    id: str
    scope: Scope
    is_cancelled: bool
    ends_with_its_body: bool

    @property
    def ended(self) -> object: ...

    @property
    def wake_at(self) -> int | None: ...

    def find_end(self) -> bool:
        """For one that the log shows an end of. False if it is to go on nevertheless."""

    def give_up(self) -> None: ...

    def overtaken(self) -> str | None: ...

    def follow(self) -> Job[None]: ...

    def result(self) -> Any: ...


class AsyncBody:
    def __init__(
        self, replay: Replay, main: Callable[[], Coroutine[Any, Any, Any]], source: str
    ) -> None:
        self.outcome: tuple[Any, BaseException | None] | None = None
        self.last_timer: str | None = None
        self._replay, self._main, state = replay, main, replay.state
        self.loop = BodyLoop(
            weakref.proxy(self), state.created_at / 1000, crc32(state.id.encode()), source
        )
        self._root = Scope(replay)  # for timers that are set outside any other
        self._heard_through = 0
        self._ends: dict[str, End] = {}
        self._listeners: dict[str, Callable[[], object]] = {}
        self._to_hear: list[tuple[End, str]] = []
        self._timers: dict[int, tuple[str, Scope]] = {}  # by the id of each handle
        self._new_timers: dict[str, float] = {}  # each with its delay
        self._deadlines: dict[str, int] = {}
        self._begun: list[Awaited] = []
        self._open: dict[asyncio.Future[None], None] = {}  # of calls that end with the body
        self._queued, self.has_slots = SlotQueues(), False
        self._running: dict[str, Awaited] = {}
        self._stopped: dict[str, Awaited] = {}  # they wait for a person or a time
        self._times: list[tuple[int, str]] = []  # of deadlines and stopped calls, some out of date

    @property
    def has_returned(self) -> bool:
        return self.outcome is not None and self.outcome[1] is None

    @property
    def deadlines(self) -> dict[str, int]:
        """Once it has ended, only those of the workflows that it has left running."""
        if self.outcome is None or not self._deadlines:
            return self._deadlines
        scopes = {name: scope for name, scope in self._timers.values() if self.has_returned}
        wanted = (name for name, scope in scopes.items() if scope.parent and scope.is_wanted)
        return {name: self._deadlines[name] for name in wanted if name in self._deadlines}

    # On the scheduler

    def advance(self) -> Job[None]:
        """Until it has ended, or has nothing to do but wait for a person or for a long time."""
        replay, owner, news = self._replay, self._replay.owner, -1
        with owner.listening() as signal:
            while True:
                is_new, must_stop = not self._heard_through, self._read_ends()
                if has_heard := is_new or bool(self._to_hear):
                    yield Call(
                        partial(owner.options.context.copy().run, self._hear, is_new), Kind.BRIEF
                    )
                if news != owner.news:
                    news, replay.is_cut_short = owner.news, False
                    self._begun += self._stopped_unless_in_line(must_stop)
                now = owner.runtime.journal.now()
                is_timed = not must_stop and (self._times or self._new_timers)
                fired = self._take_due(now) if is_timed else []
                # A limit that ran out while nobody was driving comes before a late approval.
                if not fired or replay.state.the_run().deadlines.keys().isdisjoint(fired):
                    self._start_calls(signal, must_stop)
                if fired:
                    if not (yield owner.commit(*map(FireTimer, fired))):
                        self._new_timers.update(dict.fromkeys(fired, 0))  # A pause came first.
                elif self._running:
                    until = self._times[0][0] if self._times and not must_stop else None
                    yield Wait(signal, until and (until - now) / 1000)
                elif has_heard:
                    continue
                elif not must_stop and self._times and self._has_a_short_wait(now):
                    yield from owner.rest(signal, self._times[0][0])
                elif not must_stop and (until := self._expects_news_until()):
                    yield from owner.await_news(signal, until)
                elif not must_stop and (stuck := self._stuck_for_a_slot()):
                    self._follow(stuck, signal)
                else:
                    return self._explain_rest(must_stop)

    def close(self) -> Job[None]:
        """Unwinds whatever is left of it."""
        self._replay.is_over = self._replay.is_closed = True
        if self.loop.tasks:
            yield Call(self._cancel_all, Kind.BRIEF)

    def _stuck_for_a_slot(self) -> list[Awaited]:
        """An item that waits for a limit is not stuck, and will give its slot back."""
        may_be_stuck = self.has_slots and not self._replay.owner.stream.state.in_line
        return self._queued.break_deadlock() if may_be_stuck else []

    def _stopped_unless_in_line(self, must_stop: bool) -> list[Awaited]:
        """Each grant or child's end is news, which must not cost a look by every other call."""
        with self._replay.owner.locked as state:
            nodes = {} if must_stop else state.nodes
            return [
                call
                for name, call in self._stopped.items()
                if not (
                    (node := nodes.get(name)) and _is_unmoved(state, node) and call.scope.is_wanted
                )
            ]

    def _read_ends(self) -> bool:
        """Says whether the run has been stopped."""
        with self._replay.owner.locked as state:
            for name, end in reversed(state.the_run().ends.items()):
                if end.sequence <= self._heard_through:
                    break
                self._ends[name] = end
                if name in self._listeners:
                    heappush(self._to_hear, (end, name))
            self._heard_through = state.sequence
            return self._replay.must_stop(state)

    def _take_due(self, now: int) -> list[str]:
        """Gives the timers whose time has come, and has the calls whose time has come go on."""
        recorded = self._replay.owner.stream.state.run
        for name, delay in self._new_timers.items():
            at = now + math.ceil(1000 * min(delay, _LONGEST_DELAY_SECONDS))
            self._deadlines[name] = at = recorded.deadlines.get(name, at) if recorded else at
            heappush(self._times, (at, name))
        self._new_timers.clear()
        fired = []
        while self._times and self._times[0][0] <= now:
            if (name := heappop(self._times)[1]) in self._deadlines:
                fired += [name] if self.outcome is None or name in self.deadlines else []
            elif name in self._stopped:
                self._begun.append(self._stopped[name])
        return fired

    def _start_calls(self, signal: Signal, must_stop: bool) -> None:
        begun, self._begun = self._begun, []
        free: list[Awaited] = []
        for call in begun:
            # A call that is new in the code, or a timer that is not in the log, may be all that
            # keeps the body from the recorded mutation.
            is_held = self._replay.unmatched and call.overtaken() and not self._replay.is_over
            (self._begun if is_held else free).append(call)
        self._follow(self._queued.admit(free) if self.has_slots and not must_stop else free, signal)

    def _follow(self, calls: list[Awaited], signal: Signal) -> None:
        for call in calls:
            if call.id not in self._running:
                self._stopped.pop(call.id, None)
                self._running[call.id], news = call, self._replay.owner.news
                self._replay.owner.spawn(call.follow(), partial(self._note, call, signal, news))

    def _note(
        self, call: Awaited, signal: Signal, news: int, value: None, error: BaseException | None
    ) -> None:
        del self._running[call.id]
        if error:
            self.abort(error)
        elif not call.ended:
            self._stopped[call.id] = call
            # It may have looked before the news, or before it was cancelled.
            is_stale = news != self._replay.owner.news or (
                call.is_cancelled and call.id in self._replay.waits
            )
            if at := 1 if is_stale else call.wake_at:
                heappush(self._times, (at, call.id))
            wait, owner = self._replay.waits.get(call.id), self._replay.owner
            longest_ms = max(SHORT_WAIT_MS, owner.options.longest_wait_ms)
            is_far = not at or at > owner.runtime.journal.now() + longest_ms
            if (wait and wait.needs_a_person) or (is_far and not (wait and wait.is_in_line)):
                give_up_slots(call.scope)
        signal.set()

    def _has_a_short_wait(self, now: int) -> bool:
        at = self._replay.next_wake(self._replay.wanted_waits().values(), self.deadlines.values())
        return at is not None and at - now <= SHORT_WAIT_MS

    def _expects_news_until(self) -> int:
        until = self._replay.expects_news_until(self._replay.wanted_waits().values())
        return until and min(until, self._times[0][0] if self._times else until)

    def _explain_rest(self, must_stop: bool) -> None:
        replay = self._replay
        if self.has_returned and replay.unawaited:
            self.outcome = None, not_awaited(next(iter(replay.unawaited)))
        elif must_stop and not (replay.is_dry and self._begun and not replay.is_cut_short):
            replay.is_cut_short |= self.outcome is None
        elif self._begun and (mutation := self._begun[0].overtaken()):
            self.abort(diverged(f"{self._begun[0].id} is a new mutation", mutation))
        elif replay.is_cut_short:
            return  # by a pause that was lifted with no news of it yet, so there is another pass
        elif not (must_stop or self.outcome or replay.waits or self._deadlines):
            self.abort(self.loop.misuse("awaits something that only the outside world can end"))

    # In the body

    async def result_of(self, call: Awaited) -> Any:
        future = self.loop.create_future()
        self._listeners[call.id] = partial(_resolve, future)
        if call.ends_with_its_body and call.scope.parent is None:
            self._open[future] = None
            future.add_done_callback(self._open.pop)
        if call.id in self._ends and call.find_end():
            heappush(self._to_hear, (self._ends[call.id], call.id))
        else:
            self._begun.append(call)
        try:
            await future
        except asyncio.CancelledError:
            self._listeners.pop(call.id, None)
            if not (self._replay.is_closed or call.scope.has_unwound):
                call.give_up()
            if not (call.ended or call.scope.has_unwound):
                call.is_cancelled = True
                self._begun.append(call)
            raise
        self._replay.waits.pop(call.id, None)
        call.find_end()
        return call.result()

    async def to_its_end(self, work: Callable[[], Coroutine[Any, Any, Any]], *scopes: Scope) -> Any:
        """For a called workflow, whose steps go on even if its caller is cancelled."""
        try:
            return await asyncio.shield(self.loop.create_task(work()))
        except asyncio.CancelledError:
            for scope in scopes:
                scope.is_abandoned = True
            self._begun += self._stopped.values()  # Whatever it has asked is withdrawn.
            raise

    def set_timer(self, timer: asyncio.TimerHandle, delay: float) -> None:
        if self._replay.is_closed:
            return  # A replay may not come here, and would give its name to another.
        scope = place if isinstance(place := here(), Scope) and place.parent else self._root
        self._timers[id(timer)] = (name := scope.next_timer()), scope
        self._listeners[name] = partial(self._fire, name, timer)
        if end := self._ends.get(name):
            heappush(self._to_hear, (end, name))
        else:
            self._new_timers[name] = delay
            take_free_slots(scope)  # On replay, its item may have made no call since it had one.

    def cancel_timer(self, timer: asyncio.TimerHandle) -> None:
        if found := self._timers.pop(id(timer), None):
            for table in (self._listeners, self._new_timers, self._deadlines):
                table.pop(found[0], None)

    def abort(self, error: BaseException) -> None:
        self._replay.error = self._replay.error or error

    def _fire(self, name: str, timer: asyncio.TimerHandle) -> None:
        self.cancel_timer(timer)
        self.last_timer = name
        self.loop.fire(timer)

    def _hear(self, is_new: bool) -> None:
        if is_new:
            self.loop.run_until_idle(lambda: self.loop.create_task(self._run_main()))
        while self._to_hear:
            end, name = heappop(self._to_hear)
            if listener := self._listeners.pop(name, None):
                self.loop.now = max(self.loop.now, end.at / 1000)
                self.loop.run_until_idle(listener)

    async def _run_main(self) -> None:
        try:
            self.outcome = await self._main(), None
            for future in [*self._open]:
                future.cancel()
        except BaseException as error:
            self.outcome = None, error if self._replay.is_closed else self.loop.explained(error)
            self._replay.is_over |= not isinstance(error, Unwind)

    def _cancel_all(self) -> None:
        for _ in range(_ROUNDS_OF_CANCELLING):
            self.loop.run_until_idle(self.loop.cancel_tasks)
            if not self.loop.tasks:
                return


def _is_unmoved(state: State, node: Node) -> bool:
    return state.is_in_line(node) or (type(node.plan) is Join and awaits_a_run(node))


def _resolve(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)
