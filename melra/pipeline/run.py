"""A run, as Python sees it: a snapshot that holds no connection to its engine."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, Generic, TypeVar, cast

from msgspec import json

from melra.core.decide.judging import open_judgements
from melra.core.machines.node import WAITING, NodeStatus
from melra.core.machines.run import COMPLETE, RunStatus
from melra.core.plan import Delegation, Join, Question, Receive
from melra.core.state import Node, State
from melra.core.task import Task, Unloaded
from melra.core.values import Fault
from melra.effects.python.declaration import Declared
from melra.effects.python.functions import STEPS
from melra.engine.results import outputs_of
from melra.errors import MelraError, UsageError, exported
from melra.pipeline import programs
from melra.pipeline.records import as_given, recorded_call
from melra.pipeline.waits import choices_of
from melra.spec.stored import as_written
from melra.values import codec

R = TypeVar("R", covariant=True)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class RunNode:
    id: str
    status: NodeStatus
    task_ids: tuple[str, ...]
    error: str | None
    started_at: datetime | None = None
    ended_at: datetime | None = None


@dataclass(frozen=True)
class Wait:
    """Something that needs a person or a message. `reason` is the status that its node has."""

    node_id: str
    task_id: str | None
    reason: NodeStatus
    prompt: str | None = None
    choices: tuple[Any, ...] = ()
    arguments: Mapping[str, Any] | None = None  # a step's by name, or an operation's fields
    error: str | None = None
    step_key: str | None = None  # of a step in doubt
    topics: tuple[str, ...] = ()  # on which a message is awaited
    run_id: str = ""  # that it is in, which may be a child


class Run(Generic[R]):
    def __init__(
        self,
        state: State,
        workflow: Declared | None,
        awaited: "Mapping[str, Run[Any]] | None" = None,
    ) -> None:
        """`awaited` are the children that it waits for, and that need a person."""
        run = state.the_run()
        self.id: str = state.id
        self.name: str = run.created.name
        self.status: RunStatus = run.status
        self.error: str | None = _text(run.error or run.bug or run.warning or run.stale)
        self.labels: Mapping[str, str] = dict(run.launch.labels) if run.launch else {}
        self.parent: str | None = run.created.parent.run_id if run.created.parent else None
        self.children: tuple[str, ...] = tuple(run.children)
        self.forked_from: str | None = run.created.fork.run_id if run.created.fork else None
        self._awaited = awaited or {}
        self._times = state.created_at, run.started_at, run.ended_at
        self._state = state
        self._workflow = workflow
        is_partly_loaded = run.created.outputs and any(
            isinstance(task.stored_result, Unloaded) for task in state.tasks.values()
        )
        if is_partly_loaded and run.status in COMPLETE:
            self._outputs  # noqa: B018 (while its engine is open)

    def __repr__(self) -> str:
        return f"<melra run {self.id} of {self.name}: {self.status}>"

    @property
    def created_at(self) -> datetime:
        return _EPOCH + timedelta(milliseconds=self._times[0])

    @property
    def started_at(self) -> datetime | None:
        """None while it waits for its delay, a limit or a worker."""
        return _time(self._times[1])

    @property
    def ended_at(self) -> datetime | None:
        return _time(self._times[2])

    @property
    def result(self) -> R:
        """What the workflow returned, or a definition's outputs. It raises unless complete."""
        self._raise_if_stopped()
        if self.status not in COMPLETE:
            raise UsageError(
                "workflow_not_complete",
                f"run {self.id} is {self.status}, so it has no result; see its `waiting`",
            )
        if self._state.the_run().created.outputs:
            values, faults = self._outputs
            for name, fault in faults.items():
                raise UsageError("output_failed", f"the output {name} of run {self.id}: {fault}")
            return cast(R, values)
        return cast(R, programs.result_of(self._state, self._workflow))

    @cached_property
    def _outputs(self) -> tuple[Any, Mapping[str, Any]]:
        return outputs_of(self._state)

    @cached_property
    def nodes(self) -> Mapping[str, RunNode]:
        return {
            node.id: RunNode(
                node.id,
                node.status,
                tuple(node.task_ids),
                _text(node.error),
                _time(node.started_at),
                _time(node.ended_at),
            )
            for node in self._state.nodes.values()
        }

    @cached_property
    def waiting(self) -> list[Wait]:
        nodes = (node for node in self._state.nodes.values() if node.status in WAITING)
        waits = [wait for node in nodes for wait in self._waits(node)]
        if node := self._state.unusable_node:
            is_asked = isinstance(node.plan, Question)
            reason = NodeStatus.AWAITING_INPUT if is_asked else NodeStatus.RECOVERY_REQUIRED
            task_id = next(reversed(node.task_ids), None)
            again = replace(self._waits(node)[0], task_id=task_id, reason=reason, error=self.error)
            waits.append(again)
        return [each if each.run_id else replace(each, run_id=self.id) for each in waits]

    def _waits(self, node: Node) -> list[Wait]:
        plan, state = node.plan, self._state
        if isinstance(plan, Question | Delegation) and not node.lacks:
            choices = choices_of(plan) if isinstance(plan, Question) else ()
            return [Wait(node.id, None, node.status, plan.prompt, choices)]
        if isinstance(plan, Receive):
            return [Wait(node.id, None, node.status, topics=plan.topics)]
        if isinstance(plan, Join):
            standing, child = (
                state.the_run().children[plan.child_id].standing,
                self._awaited.get(plan.child_id),
            )
            why = f"its child {plan.child_id} is {standing.status}"
            why += f": {_text(standing.error)}" if standing.error else ""
            return (child.waiting if child else []) or [Wait(node.id, None, node.status, error=why)]
        tasks = state.current_tasks(state.holder_of(node))
        waits = [
            Wait(
                node.id,
                task.id,
                node.status,
                next((each.question for each in open_judgements(task)), None),
                (),
                self._arguments(task),
                _text(task.error),
                state.step_key_of(task),
            )
            for task in tasks
            if task.status == node.status.value or node.is_compensation or open_judgements(task)
        ]
        return waits or [Wait(node.id, node.lacks, node.status, error=_text(node.error))]

    def _arguments(self, task: Task) -> Mapping[str, Any]:
        stored = self._state.request_of(task)
        if not self._state.the_run().is_program or (call := recorded_call(stored)) is None:
            return dict(as_written(stored)["operation"])
        name, arguments = call
        if given := as_given(stored):
            arguments = {k: v for k, v in arguments.items() if k not in given.unsure_defaults}
        node = self._state.node_of(task)
        undone = self._state.undone_result(node) if node else None
        try:
            signature = STEPS.find(
                name, self._workflow.source if self._workflow else None
            ).signature
            if undone:
                arguments = {signature.first_parameter: json.decode(undone)["value"]}
            return {
                key: signature.decode_argument(key, tree, name) for key, tree in arguments.items()
            }
        except (UsageError, KeyError):
            arguments = {"result": json.decode(undone)["value"]} if undone else arguments
            return {key: codec.decode(tree, None, name) for key, tree in arguments.items()}

    def _raise_if_stopped(self, cause: Exception | None = None) -> None:
        if self.status is RunStatus.FAILED:
            raise RunFailed(self) from cause or programs.failure_of(self._state, self._workflow)
        if self.status is RunStatus.RECOVERY_REQUIRED:
            raise RecoveryRequired(self)


@exported
class RunFailed(MelraError):
    """The run has failed, and has undone what it could. The failure is the `__cause__`."""

    def __init__(self, run: Run[Any]) -> None:
        why = str(run.error).removeprefix("workflow_failed: ")
        how = "was cancelled" if run.status is RunStatus.CANCELLED else "failed"  # a child may be
        super().__init__("workflow_failed", f"run {run.id} {how}: {why}")
        self.run = run


@exported
class RecoveryRequired(MelraError):
    """Nobody knows yet whether a change took effect. `run.waiting` says which."""

    def __init__(self, run: Run[Any]) -> None:
        waits = (wait for wait in run.waiting if wait.reason is NodeStatus.RECOVERY_REQUIRED)
        first = next(waits, run.waiting[0])  # A child may have moved on since.
        resolve = f"melra resolve {first.task_id} --as OUTCOME"
        key = f" (its step key is {first.step_key})" if first.step_key else ""
        remedy = (
            f". Find out what happened{key}, then use Engine.resolve or `{resolve}`, where that "
            "is not-applied, or applied with any --result"
        )
        message = f"run {first.run_id} is parked at {first.node_id}: {first.error}"
        super().__init__("recovery_required", message + remedy * (first.task_id is not None))
        self.run = run


def finished(run: Run[R], cause: Exception | None = None) -> Run[R]:
    """The run, unless it has failed or is parked."""
    run._raise_if_stopped(cause)
    return run


def _time(at: int | None) -> datetime | None:
    return None if at is None else _EPOCH + timedelta(milliseconds=at)


def _text(fault: Fault | None) -> str | None:
    return str(fault.revealed()) if fault else None
