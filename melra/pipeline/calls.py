"""A body's call: from finding or adding its node, to the value that the body gets."""

from abc import ABC, abstractmethod
from typing import Any

from msgspec.structs import replace

from melra.core import commands as cmd
from melra.core import plan
from melra.core.budget import wake_time
from melra.core.defaults import defaults_id, with_defaults
from melra.core.due import Begin, Fire, Reconcile, Start, Verify, Wake, Work, due_at_call
from melra.core.inheritance import request_of
from melra.core.machines.node import FINISHED, WAITING, NodeStatus
from melra.core.state import Node, State
from melra.core.talking import awaits_a_run
from melra.core.values import Place
from melra.engine.jobs import Job
from melra.errors import Diverged, Refused
from melra.pipeline.replay import SHORT_WAIT_MS, Waiting
from melra.pipeline.scope import Scope
from melra.values.factories import Noting

# Long enough for another process to see a message and answer it.
_PATIENCE_MS, _CALLS_IN_A_MS = 100, 20
_ASKED = (NodeStatus.AWAITING_APPROVAL, NodeStatus.AWAITING_INPUT, NodeStatus.CANCELLED)


class Call(ABC):
    is_mutation = False
    is_cancelled = False  # by an async body. It is then withdrawn rather than left to wait
    may_end_ahead = False  # of its record, which then goes with the next commit
    ends_with_its_body = False  # since nothing could be done with what it gives after that
    can_run_here = True  # on a plain body's own thread

    def __init__(self, scope: Scope, node_id: str, *plans: plan.NodePlan) -> None:
        """`plans` begin with that of its own node."""
        self.scope, self.id, self.plans, self.replay = scope, node_id, plans, scope.replay
        self.ended: tuple[State, Node] | None = None
        if node := self.replay.recorded.get(node_id):
            is_settled = node.inherited_from and self._is_from_before_the_fork(node)
            if not is_settled and (difference := self.difference(node.plan)):
                remedy = "Make the body call it as before, taking anything that varies from a step"
                raise scope.abort(Diverged(f"{node_id} was recorded with {difference}. {remedy}"))
            self.replay.met.add(node_id)
            if node_id in self.replay.finished:
                self.ended = self.replay.state, node

    @abstractmethod
    def difference(self, recorded: plan.NodePlan) -> str | None:
        """What about this call is not as it was recorded."""

    @abstractmethod
    def value(self, state: State, node: Node) -> Any: ...

    @abstractmethod
    def failure(self, state: State, node: Node) -> Exception: ...

    @abstractmethod
    def _first_work(self, state: State) -> Work:
        """What is due once its node has been added."""

    def made(self) -> Any:
        """Its value, or in an async body something to await for that."""
        return self.scope.awaitable(self) if self.scope.is_async else self.run()

    def run(self) -> Any:
        """For plain code."""
        if self.ended is None:
            if self.replay.unmatched and (mutation := self.overtaken(is_plain=True)):
                raise self.scope.overtake(self.id, mutation)
            self.replay.run(
                self.follow(lingers=True, blocks=True), self.scope, here=self.can_run_here
            )
        return self.result()

    @property
    def wake_at(self) -> int | None:
        return (waiting := self.replay.waits.get(self.id)) and waiting.until

    def give_up(self) -> None:
        """An async body has cancelled it, and will never hear of its end."""

    def expects_news_until(self, state: State, node: Node) -> int | None:
        """For one that waits for another run. Staying is worth about as long as a replay takes."""
        patience_ms = min(_PATIENCE_MS + len(state.nodes) // _CALLS_IN_A_MS, SHORT_WAIT_MS)
        return (node.started_at or 0) + patience_ms

    def find_end(self) -> bool:
        if self.ended is None:
            with self.replay.owner.locked as state:
                self.ended = state, state.nodes[self.id]
        return True

    def overtaken(self, *, is_plain: bool = False) -> str | None:
        """A recorded mutation that this new one comes ahead of, and so may be a repeat of."""
        if not self.is_mutation or self.id in self.replay.recorded:
            return None
        return self.scope.unmatched() or (self.scope.unmatched_in_siblings() if is_plain else None)

    def follow(self, *, lingers: bool = False, blocks: bool = False) -> Job[None]:
        """Does what the core finds due at its node, until that ends, waits, or is stopped.

        One that `blocks` plain code is never withdrawn, since that code could not go on without it.
        """
        replay, owner = self.replay, self.replay.owner
        replay.waits.pop(self.id, None)
        while True:
            with owner.locked as state:
                node, news = state.nodes.get(self.id), owner.news
                if node and node.status in FINISHED:
                    self.ended = state, node
                    # `workflow advance` takes a program on by one call.
                    replay.is_over |= owner.options.wave is not None
                    return
                now = owner.runtime.journal.now
                work = due_at_call(state, node, now()) if node else self._first_work(state)
                must_stop = replay.must_stop(state)
                if self.may_end_ahead and not must_stop and self._end_ahead(state, node):
                    return
                # Besides a new call's own node, that may be an undo that was added while it waited.
                nodes = (
                    tuple(p for p in self.plans if p.id not in state.nodes) if node else self.plans
                )
            try:
                if must_stop and (replay.is_dry or not isinstance(work, Verify | Reconcile)):
                    replay.is_cut_short = True
                    return
                if replay.is_fork and (yield from self._inherit(node, work)):
                    continue
                if node and not blocks and self._is_unwanted(node, work):
                    if not (yield from self._withdraw(state, node)):
                        return
                elif work and not isinstance(work, Wake):
                    yield from self._do(work, nodes)
                elif node and node.status is NodeStatus.AWAITING_APPROVAL and self._is_unreviewed():
                    yield from self._review(node)
                elif node:
                    assert work is None or isinstance(work, Wake)
                    waiting = self._waiting(state, node, work)
                    if not (lingers and (yield from replay.linger(waiting, news))):
                        replay.waits[self.id] = waiting
                        return
            except Refused as refusal:
                if refusal.code != "workflow_closed":
                    raise

    def result(self) -> Any:
        if self.ended is None:
            self.replay.block_async_body()
            raise self.scope.unwind()
        state, node = self.ended
        if node.status is not NodeStatus.VERIFIED_COMPLETE:
            self.raise_if_withdrawn()
            error = self.failure(state, node)
            self.replay.note_failure(node, error, self.scope)
            raise error
        try:
            with Noting() as filled:
                value = self.value(state, node)
        except Exception as error:
            raise self.scope.abort(error) from None
        if filled:
            from melra.pipeline import defaults  # which is itself a call

            defaults.keep(self.scope, defaults_id(with_defaults(state, node)), value)
        return value

    def raise_if_withdrawn(self) -> None:
        if self.ended and self.ended[1].status is NodeStatus.CANCELLED:
            from asyncio import CancelledError

            raise CancelledError

    def _do(self, work: Work, nodes: tuple[plan.NodePlan, ...]) -> Job[None]:
        yield self.replay.owner.commit(*self._commands(work, nodes))

    def _commands(self, work: Work, nodes: tuple[plan.NodePlan, ...]) -> list[cmd.Command]:
        command = work.command if isinstance(work, Fire) else cmd.BeginNode(self.id)
        return [cmd.AddNodes(nodes), command] if nodes else [command]

    def _ended(self, state: State, node: Node) -> Node | None:
        """For one that `may_end_ahead`: its node as it will be, if that is already certain."""
        raise NotImplementedError

    def _end_ahead(self, state: State, node: Node | None) -> bool:
        """It spares a commit. Nothing can have an effect before the next, which records this first.

        An async body must hear of its calls in the order of the log, so it cannot.
        """
        replay, owner = self.replay, self.replay.owner
        if replay.async_body or owner.options.wave is not None:
            return False
        ended = self._ended(state, node or Node(self.id, self.plans[0], plan.NO_TERMS, 0))
        if ended is None or not isinstance(its_plan := ended.plan, plan.Receive | plan.Join):
            return False
        owner.stream.unsent.append(cmd.NoteEnd(its_plan))
        self.ended = state, replace(ended, status=NodeStatus.VERIFIED_COMPLETE)
        return True

    def _waiting(self, state: State, node: Node, wake: Wake | None) -> Waiting:
        expected = self.expects_news_until(state, node) if awaits_a_run(node) else None
        return Waiting(self.scope, node.status in WAITING, wake_time(state, node), wake, expected)

    def _is_from_before_the_fork(self, node: Node) -> bool:
        """Its result then stands whatever its arguments, which may hold the id of the run."""
        had = self.replay.state.the_run().inheritance.had_by(node.id)
        return had is not None and had.is_before and type(self.plans[0]) is type(node.plan)

    def _inherit(self, node: Node | None, work: Work | None) -> Job[bool]:
        """Says whether a fork's call has had a precedent, and so is not to be made."""
        owner, own, place = self.replay.owner, self.plans[0], Place(self.id)
        is_asking = node is not None and node.status is NodeStatus.AWAITING_APPROVAL
        if not (isinstance(work, Start | Begin) or is_asking):
            return False
        with owner.locked as state:
            task_id, request = (
                node.lanes[0].task_id if node and node.lanes else None,
                request_of(own),
            )
            known = state.the_run().inheritance.at(self.id)
            alike = frozenset(p.id for p in known if p.plan and not self.difference(p.plan))
            if not state.precedent_for(place, request, alike):
                return False
        yield owner.commit(cmd.Inherit(place, task_id or next(owner.task_ids), request, own, alike))
        return True

    def _is_unwanted(self, node: Node, work: Work | None) -> bool:
        """A cancelled call still gets its first attempt, so that no crash decides if it does."""
        if not self.is_cancelled:
            return node.status in _ASKED and not self.scope.is_wanted
        is_again = isinstance(work, Start) and work.task_id is not None
        return not work or type(work) is Wake or is_again or node.status is NodeStatus.CANCELLED

    def _withdraw(self, state: State, node: Node) -> Job[bool]:
        """Says whether there is more to do."""
        if node.status is NodeStatus.CANCELLED:
            self.ended = state, node
        if not self.ended:
            return bool((yield self.replay.owner.commit(cmd.Withdraw(self.id))))
        if not self.is_cancelled:
            yield self.replay.owner.commit(cmd.EndMap(self.id))  # Its caller is still awaiting it.
        return False

    def _is_unreviewed(self) -> bool:
        return False

    def _review(self, node: Node) -> Job[None]:
        raise NotImplementedError
