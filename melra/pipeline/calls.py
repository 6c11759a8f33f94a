"""Visits that run a task: a step's call, or `melra.effect`."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import json

from melra.core import commands as cmd
from melra.core import plan
from melra.core.budget import wake_time
from melra.core.due import Start, Wake, start_in_lane
from melra.core.machines.node import FINISHED, NodeStatus
from melra.core.state import Node, State
from melra.core.values import APPROVAL_REJECTED, CallShape, Effect, Place
from melra.effects.patience import TIMED_OUT
from melra.engine import dispatcher
from melra.engine.admission import Admission, admit
from melra.engine.boundaries import Boundary
from melra.engine.subject import Subject
from melra.errors import Diverged, Rejected, StepFailed, TimedOut
from melra.evidence.inexact import guarded
from melra.pipeline import requests
from melra.pipeline.callee import RAISED, Callee
from melra.pipeline.context import Kind
from melra.pipeline.declaration import DeclaredStep
from melra.pipeline.records import Arguments, AsGiven, recorded_call, stored_request
from melra.pipeline.scope import Scope
from melra.pipeline.values import exceptions
from melra.pipeline.visit import Await, Move, Visit
from melra.spec.request import Request

_FAILURES: dict[str, Callable[[str], Exception]] = {
    APPROVAL_REJECTED: Rejected,
    TIMED_OUT: TimedOut,
}


class TaskVisit(Visit):
    stored: bytes
    blocks_for_long = True
    _reviewed = False

    @abstractmethod
    def subject(self) -> Subject: ...

    def plans(self) -> tuple[plan.NodePlan, ...]:
        return (plan.Call(self.id, (), self.stored, self.is_mutation),)

    def perform(self, admission: Admission) -> Move | None:
        dispatcher.carry_out(self.owner, admission)
        return None

    def work(self) -> Move | None:
        with self.owner.state() as state:
            node = state.nodes.get(self.id)
            if node and node.status in FINISHED:
                # A late outcome, or a person, has settled it since `advance` looked.
                return None
            start = self._next_work(state, node)
            # Besides a new call's own node, that may be an undo that was added while it waited.
            unplanned = tuple(each for each in self.plans() if each.id not in state.nodes)
        if isinstance(start, Wake):
            return self.nap_until(start.at)
        if isinstance(start, cmd.Lapse):
            self.owner.commit(start)
            return None
        if start is None:
            assert node is not None
            dispatcher.examine(self.owner, node.task_ids[-1], self.subject())
            return None

        first = (cmd.AddNodes(unplanned),) if unplanned else ()
        admission = admit(self.owner, start, self.subject(), self.replay.options.consent, *first)
        try:
            self.owner.runtime.committer.commit(admission.proposal)
        finally:
            if not (started := admission.started):
                admission.withdraw()
        self._reviewed = started or not self.owner.is_outdated(admission.subject)
        return self.perform(admission) if started else None

    def failure(self, state: State, node: Node) -> Exception:
        assert node.error is not None
        code, message = node.error.code, f"{self.id}: {node.error.revealed().message}"
        return _FAILURES.get(code, partial(StepFailed, code=code))(message)

    def _next_work(self, state: State, node: Node | None) -> Start | Wake | cmd.Lapse | None:
        """None if its task is to be examined."""
        now = self.owner.runtime.journal.now
        if node and node.task_ids:
            if (task_id := node.task_ids[-1]) in state.to_examine:
                return None
            if task_id in state.to_judge and (wake_time(state, node) or 0) <= now():
                return cmd.Lapse(task_id)
        self.stop_if_asked(state)
        if node is None:
            place = Place(self.id)
            return Start(self.id, None, place, self.stored, False, None, state.step_keys(place))
        # An approval that waits is looked at once, to renew its challenge or apply `--yes`.
        asked = node.status is NodeStatus.AWAITING_APPROVAL and self._reviewed
        if asked or node.status in (NodeStatus.RECOVERY_REQUIRED, NodeStatus.AWAITING_INPUT):
            raise self.wait()
        begun = [task for task in state.current_tasks(node) if task.attempts]
        if self.is_mutation and begun:
            remedy = "Give it back its old decorator for this run, or abandon the run"
            raise Diverged(
                f"{self.id} was begun as a repeatable step, and is now a mutation. {remedy}"
            )
        # What was recorded is what an approval is bound to, and it has been found to be the same.
        self.stored = state.request_at(Place(self.id))
        return start_in_lane(state, node, 0, now())


class StepVisit(TaskVisit):
    def __init__(
        self,
        scope: Scope,
        node_id: str,
        step: DeclaredStep,
        arguments: Arguments,
        shape: CallShape | None = None,
    ) -> None:
        super().__init__(scope, node_id)
        self.is_mutation = step.kind is Kind.MUTATION
        self.blocks_for_long = not step.is_async
        as_given = AsGiven(shape, step.signature.unsure_defaults(shape)) if shape else None
        self.stored = stored_request(step.name, arguments, as_given)
        self._step = step
        if self.is_mutation:
            self.replay.mutations[node_id] = step
        self._arguments = arguments
        copies = partial(step.signature.decode, arguments, node_id)
        self._callee = Callee(
            step, node_id, copies, self.replay.loop, called_by_body=True, shape=shape
        )

    def subject(self) -> Subject:
        return requests.subject_of(self.owner, self._callee, self.stored)

    def plans(self) -> tuple[plan.NodePlan, ...]:
        if (undo := self._step.undo) is None:
            return super().plans()
        request = stored_request(undo.name, {})
        return (*super().plans(), plan.Compensation(f"{self.id}:undo", (), self.id, request))

    def difference(self, recorded: plan.NodePlan) -> str | None:
        if isinstance(recorded, plan.Call) and recorded.request == self.stored:
            return None
        call = recorded_call(recorded.request) if isinstance(recorded, plan.Call) else None
        if call is None:
            return "something other than a step under that name"
        argument = self._step.signature.difference(call[1], self._arguments)
        return argument and f"a different argument `{argument}`"

    def perform(self, admission: Admission) -> Move | None:
        if self.on_loop and self._step.is_async:
            return Await(partial(self._perform_on_loop, admission))
        super().perform(admission)
        self._raise_if_unstorable()
        return None

    def value(self, state: State, node: Node) -> Any:
        return requests.result_of(self._step, state, node, self._callee.unstorable)

    def failure(self, state: State, node: Node) -> Exception:
        task = state.tasks[node.task_ids[-1]]
        if node.error is None or node.error.code != RAISED or task.partial_result is None:
            return super().failure(state, node)
        described = json.decode(task.partial_result)["exception"]
        raised = self._callee.raised
        if raised and raised.__cause__:
            self.replay.root_causes[self.id] = raised.__cause__
        error = exceptions.rebuild(described, self._step.module, self._step.fails_on)
        return error.with_traceback(
            exceptions.users_frames(raised.__traceback__) if raised else None
        )

    async def _perform_on_loop(self, admission: Admission) -> Callable[[], Move]:
        assert admission.attempt is not None
        self.owner.cross(Boundary.BEFORE_DISPATCH, self.id)
        try:
            outcome: dispatcher.Outcome = await self._callee.perform_async(admission.attempt)
        except Exception as error:
            outcome = error
        except BaseException as cut_short:
            # It is left as running, and the next owner finds it in doubt.
            self.scope.abort(cut_short)
            raise

        def conclude() -> Move:
            dispatcher.conclude(self.owner, admission, outcome)
            self._raise_if_unstorable()
            return self.advance()

        return conclude

    def _raise_if_unstorable(self) -> None:
        if self._callee.unstorable and not self.is_mutation:
            raise self._callee.unstorable


class EffectVisit(TaskVisit):
    def __init__(self, scope: Scope, node_id: str, request: Request) -> None:
        super().__init__(scope, node_id)
        subject = Subject.of(self.owner.runtime, request, self.owner.workspace)
        self.stored = subject.stored
        self.is_mutation = subject.case().operation.effect is not Effect.READ

    def subject(self) -> Subject:
        return self.owner.subject(self.stored, self.id)

    def difference(self, recorded: plan.NodePlan) -> str | None:
        same = isinstance(recorded, plan.Call) and recorded.request == self.stored
        return None if same else "a different request"

    def perform(self, admission: Admission) -> Move | None:
        assert admission.attempt is not None
        admission.attempt.allow(admission.subject.request.max_duration_ms)
        admission.attempt.stop_when(partial(self.owner.reason_to_stop, admission.attempt))
        return super().perform(admission)

    def value(self, state: State, node: Node) -> Any:
        result = state.result_of(node)
        return {} if result is None else guarded(json.decode(result))
