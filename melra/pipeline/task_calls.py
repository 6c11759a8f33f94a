"""The calls of a body that run a task: a step, or a request."""

from abc import abstractmethod
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec import json

from melra.core import plan
from melra.core.due import Begin, Fire, Reconcile, Start, Verify, Work
from melra.core.state import Node, State
from melra.core.values import APPROVAL_REJECTED, CallShape, Effect, Place
from melra.effects.patience import TIMED_OUT
from melra.effects.python.callee import RAISED, Callee
from melra.effects.python.context import Kind
from melra.effects.python.declaration import DeclaredStep
from melra.effects.python.signature import Arguments
from melra.engine import task
from melra.engine.admission import review
from melra.engine.examination import examine
from melra.engine.jobs import Job
from melra.engine.prepared import PreparedRequest, PreparedStep
from melra.errors import Diverged, Rejected, StepFailed, TimedOut
from melra.evidence.inexact import guarded
from melra.pipeline import records
from melra.pipeline.calls import Call
from melra.pipeline.records import LARGE_BYTES, AsGiven, stored_request
from melra.pipeline.scope import Scope
from melra.tracebacks import users_frames
from melra.values import exceptions

if TYPE_CHECKING:
    from melra.spec.request import Request

_FAILURES: dict[str, Callable[[str], Exception]] = {
    APPROVAL_REJECTED: Rejected,
    TIMED_OUT: TimedOut,
}


class TaskCall(Call):
    """One that runs a task."""

    stored: bytes
    _reviewed_at = 0  # the epoch in which the policy last saw its task

    @abstractmethod
    def prepared(self, stored: bytes) -> PreparedRequest: ...

    def failure(self, state: State, node: Node) -> Exception:
        assert node.error is not None
        code, message = node.error.code, f"{self.id}: {node.error.revealed().message}"
        return _FAILURES.get(code, partial(StepFailed, code=code))(message)

    def _first_work(self, state: State) -> Start:
        place = Place(self.id)
        return Start(self.id, None, place, self.stored, False, None, state.step_keys(place))

    def _do(self, work: Work, nodes: tuple[plan.NodePlan, ...]) -> Job[None]:
        # An approval is bound to the recorded request, which has been found to mean the same.
        owner = self.replay.owner
        if type(work) is Start:
            if work.task_id:
                self._refuse_to_repeat(work.task_id)
            self._reviewed_at = owner.epoch
            prepared = self.prepared(work.request)
            is_limited = prepared.called.step.limits if prepared.called else prepared.has_limits
            run = task.run_limited_task if is_limited else task.run_task
            return run(owner, work, prepared, nodes)
        if isinstance(work, Verify | Reconcile):
            return examine(owner, work.task_id, self.prepared(work.request))
        assert isinstance(work, Begin | Fire)
        return super()._do(work, nodes)

    def _is_unreviewed(self) -> bool:
        return self._reviewed_at != self.replay.owner.epoch

    def _review(self, node: Node) -> Job[None]:
        owner = self.replay.owner
        owner.runtime.policies.current()
        self._reviewed_at = owner.epoch
        return review(owner, node.task_ids[-1], self.prepared(node.plan.lanes[0][0]))

    def _refuse_to_repeat(self, task_id: str) -> None:
        with self.replay.owner.locked as state:
            if self.is_mutation and state.tasks[task_id].attempts:
                remedy = "Give it back its old decorator for this run, or abandon the run"
                raise Diverged(
                    f"{self.id} was begun as a repeatable step, and is now a mutation. {remedy}"
                )


class StepCall(TaskCall):
    def __init__(
        self,
        scope: Scope,
        node_id: str,
        step: DeclaredStep,
        arguments: Arguments,
        shape: CallShape | None = None,
        *,
        is_awaited: bool = False,
    ) -> None:
        as_given = AsGiven(shape, step.signature.unsure_defaults(shape)) if shape else None
        self.stored, unrecorded = stored_request(step.name, arguments, as_given), None
        # Whoever approves a read must see what it is given.
        if len(self.stored) > LARGE_BYTES and step.kind is Kind.READ and not step.approval:
            digests = records.digests_of_large(arguments)
            self.stored = stored_request(step.name, arguments | digests, as_given)
            unrecorded = {name: arguments[name] for name in digests}
        self.is_mutation = step.kind is Kind.MUTATION
        self._step, self._arguments = step, arguments
        copies, on_loop = (
            partial(step.signature.decode, arguments, node_id),
            is_awaited or step.is_coroutine,
        )
        keys = scope.replay.owner.runtime.journal.keys
        self._callee = Callee(
            step, node_id, copies, True, shape, on_loop, copy_context(), keys, unrecorded
        )
        self.can_run_here = not on_loop and step.timeout_ms is None
        plans: list[plan.NodePlan] = [plan.Call(node_id, (), self.stored, self.is_mutation)]
        if self.is_mutation:
            scope.replay.mutations[node_id] = step
        if step.undo:
            request = stored_request(step.undo.name, {})
            plans.append(plan.Compensation(f"{node_id}:undo", (), node_id, request))
        super().__init__(scope, node_id, *plans)

    def prepared(self, stored: bytes) -> PreparedRequest:
        if self._callee.unstorable and not self.is_mutation:
            raise self._callee.unstorable  # It is a bug to mend, and no reason to try again.
        return PreparedStep.of_call(self.replay.owner, self._callee, stored)

    def difference(self, recorded: plan.NodePlan) -> str | None:
        if isinstance(recorded, plan.Call) and recorded.request == self.stored:
            return None
        call = records.recorded_call(recorded.request) if isinstance(recorded, plan.Call) else None
        if call is None:
            return "something other than a step under that name"
        argument = self._step.signature.difference(*records.comparable(call[1], self._arguments))
        return argument and f"a different argument `{argument}`"

    def value(self, state: State, node: Node) -> Any:
        return records.result_of(self._step, state, node, self._callee.unstorable)

    def failure(self, state: State, node: Node) -> Exception:
        failed = state.tasks[node.task_ids[-1]]
        if node.error is None or node.error.code != RAISED or failed.partial_result is None:
            return super().failure(state, node)
        described = json.decode(failed.partial_result)["exception"]
        raised, self._callee.raised = self._callee.raised, None
        if raised and raised.__cause__:
            self.replay.root_causes[self.id] = raised.__cause__
        expected = (*self._step.fails_on, *self._step.retry_on)
        error = exceptions.rebuild(described, self._step.module, expected)
        return error.with_traceback(users_frames(raised.__traceback__) if raised else None)


class EffectCall(TaskCall):
    def __init__(self, scope: Scope, node_id: str, request: "Request") -> None:
        owner = scope.replay.owner
        prepared = PreparedRequest.of(owner.runtime, request, owner.workspace)
        self.stored = prepared.stored
        operation = prepared.case().operation
        self.is_mutation = operation.effect is not Effect.READ and not operation.idempotent
        self.can_run_here = request.operation.kind != "python"
        super().__init__(scope, node_id, plan.Call(node_id, (), self.stored, self.is_mutation))

    def prepared(self, stored: bytes) -> PreparedRequest:
        return PreparedRequest.at_node(self.replay.owner, stored, self.id)

    def difference(self, recorded: plan.NodePlan) -> str | None:
        same = isinstance(recorded, plan.Call) and recorded.request == self.stored
        return None if same else "a different request"

    def value(self, state: State, node: Node) -> Any:
        result = state.result_of(node)
        return {} if result is None else guarded(json.decode(result))
