"""A body's visit to one node: from finding or adding it, to the value that the body gets.

`advance` holds all of the logic, and blocks. A plain body calls it on its own thread. An async
body calls it on a worker, and does on its loop only what must be awaited.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from msgspec import Struct

from melra.core.machines.node import FINISHED, NodeStatus
from melra.core.plan import NodePlan
from melra.core.state import Node, State
from melra.engine.options import POLL_SECONDS
from melra.errors import Diverged, MelraError
from melra.loops import off_loop
from melra.pipeline.pending import Pending
from melra.pipeline.records import defaults_id, with_defaults
from melra.pipeline.scope import Scope
from melra.pipeline.values.factories import Noting

T = TypeVar("T")

# How long a call waits for its siblings to catch up before it calls the body diverged.
_CATCH_UP_ROUNDS = 100
_CATCH_UP_SECONDS = 0.002


class Finished(Struct, frozen=True):
    state: State
    node: Node


class Nap(Struct, frozen=True):
    seconds: float


class Await(Struct, frozen=True):
    """Awaiting `call` gives what to run next in place of `advance`."""

    call: "Callable[[], Awaitable[Callable[[], Move]]]"


Move = Finished | Nap | Await


class Visit(ABC):
    is_mutation = False
    blocks_for_long = False

    def __init__(self, scope: Scope, node_id: str) -> None:
        self.scope = scope
        self.id = node_id
        self.replay = scope.replay
        self.owner = scope.replay.owner
        self.on_loop = False
        self._compared = False

    @abstractmethod
    def difference(self, recorded: NodePlan) -> str | None:
        """What about this call is not as it was recorded."""

    @abstractmethod
    def work(self) -> Move | None:
        """Moves an unfinished node on. None asks to be called again."""

    @abstractmethod
    def value(self, state: State, node: Node) -> Any: ...

    @abstractmethod
    def failure(self, state: State, node: Node) -> Exception: ...

    def run(self) -> Any:
        move: Move | None = self._recorded()
        while not isinstance(move, Finished):
            if isinstance(move, Nap):
                time.sleep(move.seconds)
            move = self.guarded(self.advance)
        return self._deliver(move)

    def pending(self) -> Pending:
        return self.scope.pending(self.id, self._in_turn)

    async def _in_turn(self) -> Any:
        turns = self.replay.turns
        if (finished := self._recorded()) is None:
            with turns.awaiting(self.id):
                if self.id in self.replay.recorded_unfinished:
                    # A person may end it at any moment, as by rejecting it.
                    turns.may_end(self.id, self._finished_sequence)
                finished = await self.replay.detached(self._live_after_the_record)
        await turns.wait(finished.node.finished_sequence)
        return self._deliver(finished)

    async def _live_after_the_record(self) -> Finished:
        await self.replay.turns.wait_for_the_record()
        return await self._live()

    async def run_async(self) -> Any:
        """For a visit that is alone in its scope, and whose task nobody cancels."""
        return self._deliver(await self._live())

    def _finished_sequence(self) -> int:
        node = self.owner.stream.state.nodes.get(self.id)
        return node.finished_sequence if node and node.status in FINISHED else 0

    async def _live(self) -> Finished:
        import anyio

        self.on_loop = True
        move: Move | None = self._recorded()
        # A body that also awaits other things may come to its recorded calls late.
        for _ in range(_CATCH_UP_ROUNDS if move is None and self.is_mutation else 0):
            if self.id in self.replay.recorded.nodes or not self.scope.unmatched():
                break
            await anyio.sleep(_CATCH_UP_SECONDS)
        while not isinstance(move, Finished):
            if isinstance(move, Nap):
                await anyio.sleep(move.seconds)
            blocking = await move.call() if isinstance(move, Await) else self.advance
            move = await off_loop(partial(self._watched, blocking), for_long=self.blocks_for_long)
        if move.node.status is NodeStatus.FAILED and self.id not in self.replay.finished:
            self.replay.missed_a_failure |= self.scope.has_unwound
        return move

    def _watched(self, blocking: Callable[[], Move]) -> Move:
        """From the commit that ends it until its loop hears of that, no later call goes first."""
        turns = self.replay.turns
        turns.may_end(self.id, self._finished_sequence)
        if not isinstance(move := self.guarded(blocking), Finished):
            turns.goes_on(self.id)
        return move

    def advance(self) -> Move:
        while not (move := self._finished() or self.work()):
            pass
        return move

    def _finished(self) -> Finished | None:
        if not self._compared and not self.replay.was_recorded(self.id):
            # Only this visit can add its node, so a first look needs no lock.
            self._compare(None)
            return None
        with self.owner.state() as state:
            node = state.nodes.get(self.id)
            self._compare(node)
            if node is None or node.status not in FINISHED:
                return None
        # `workflow advance` takes a program on by one call.
        self.replay.over |= self.replay.options.wave is not None
        return Finished(state, node)

    def guarded(self, blocking: Callable[[], T]) -> T:
        """The engine's own troubles, and Ctrl-C, are not for the body to catch."""
        try:
            return blocking()
        except MelraError as error:
            if error.code == "workflow_closed":
                raise self.scope.unwind() from None
            raise self.scope.abort(error) from None
        except (Exception, KeyboardInterrupt, SystemExit) as error:
            raise self.scope.abort(error) from None

    def stop_if_asked(self, state: State) -> None:
        if self.replay.must_stop(state):
            self.replay.cut_short = True
            raise self.scope.unwind()

    def wait(self) -> BaseException:
        self.replay.waits.append(self.id)
        return self.scope.unwind()

    def nap_until(self, at: int) -> Nap:
        journal = self.owner.runtime.journal
        left_ms = at - journal.now()
        with self.owner.state() as state:
            # Only a new pass can act on an answer, so a nap makes way for one.
            if left_ms > self.replay.options.longest_wait_ms or self.replay.has_news(state):
                raise self.wait()
        journal.heed(self.owner.stream)
        journal.sync()
        return Nap(max(0, min(POLL_SECONDS, left_ms / 1000)))

    def _recorded(self) -> Finished | None:
        node = self.replay.finished.get(self.id)
        if node is None:
            return None
        self._compare(node)
        return Finished(self.replay.recorded, node)

    def _compare(self, node: Node | None) -> None:
        if self._compared:
            return
        self._compared = True
        if node and (difference := self.difference(node.plan)):
            remedy = "Make the body call it as before, taking anything that varies from a step"
            raise self.scope.abort(Diverged(f"{self.id} was recorded with {difference}. {remedy}"))
        if node is None and self.is_mutation and (mutation := self.scope.unmatched()):
            raise self.scope.overtake(self.id, mutation)

    def _settled_value(self, state: State, node: Node) -> Any:
        with Noting() as filled:
            value = self.value(state, node)
        if filled:
            from melra.pipeline import defaults  # which is itself a visit

            defaults.keep(self.scope, defaults_id(with_defaults(state, node)), value)
        return value

    def _deliver(self, finished: Finished) -> Any:
        if finished.node.status is NodeStatus.VERIFIED_COMPLETE:
            return self.guarded(partial(self._settled_value, finished.state, finished.node))
        error = self.failure(finished.state, finished.node)
        self.replay.note_failure(finished.node, error, self.scope)
        raise error
