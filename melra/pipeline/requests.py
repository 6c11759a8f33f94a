"""A step's call as a request, so that it meets the same policy and log as any other."""

from functools import lru_cache, partial

from msgspec import json

from melra.core.state import Node, State, Task
from melra.core.values import Brief
from melra.effects.python.adapter import PythonAdapter, PythonOperation
from melra.engine.owner import Owner
from melra.engine.subject import Subject
from melra.engine.witness import Witness
from melra.errors import Unusable, UsageError
from melra.loops import EventLoop
from melra.pipeline.callee import Callee
from melra.pipeline.declaration import MAX_SECONDS, DeclaredStep
from melra.pipeline.records import with_defaults
from melra.spec.request import LOCAL_AGENT, Request
from melra.spec.written import read_keeping_digits

_MAX_BACKOFF_MS = 60_000
_PRINCIPAL = LOCAL_AGENT.chain


def subject_of(owner: Owner, callee: Callee, stored: bytes) -> Subject:
    step = callee.step
    brief = _brief(step.name, step.retries, step.backoff_ms)
    return bare_subject(owner, step.name, stored, PythonAdapter(lambda operation: callee), brief)


def bare_subject(
    owner: Owner, name: str, stored: bytes, adapter: PythonAdapter, brief: Brief | None = None
) -> Subject:
    """The arguments are in `stored` and with the adapter, so they are not decoded again here."""
    witness = Witness.of(owner.runtime, owner.workspace, policy=owner.runtime.policies.last_read())
    return Subject(_request(name), stored, adapter, witness, owner.runtime.journal, brief)


@lru_cache(maxsize=1024)
def _request(name: str) -> Request:
    return Request(
        goal=name, operation=PythonOperation(kind="python", action="call", function=name)
    )


@lru_cache(maxsize=1024)
def _brief(name: str, retries: int, backoff_ms: int) -> Brief:
    backoff = (backoff_ms, max(backoff_ms, _MAX_BACKOFF_MS))
    return Brief(name, _PRINCIPAL, MAX_SECONDS * 1000, retries, retries + 1, *backoff)


def result_of(
    step: DeclaredStep, state: State, node: Node, why_lost: UsageError | None = None
) -> object:
    """A decoded copy of what a completed call returned."""
    task = state.tasks[with_defaults(state, node).task_ids[-1]]
    by_hand = task.was_resolved_by_hand
    try:
        if task.result is None and not by_hand:
            raise why_lost or UsageError("result_lost", "what it returned could not be stored")
        read = read_keeping_digits if by_hand else json.decode
        result = read(task.result) if task.result else {"value": None}
        # A body has already been given a result that is stored as `exact`, just as it stands.
        typed_by_hand = by_hand and not result.get("exact")
        return step.signature.decode_result(result["value"], node.id, typed_by_hand=typed_by_hand)
    except UsageError as error:
        raise _with_remedy(error, node, task) from None


def bind_registered(step: DeclaredStep, operation: PythonOperation, loop: EventLoop) -> Callee:
    """For a step that a request names, with arguments in plain JSON."""
    step.refuse_unless_callable_by_name()
    args, kwargs = operation.args, operation.kwargs or {}
    arguments = step.signature.from_json(args, kwargs, step.name)
    copies = partial(step.signature.decode, arguments, step.name)
    shape = step.shape_of(args, kwargs)
    return Callee(step, step.name, copies, loop, called_by_body=False, shape=shape)


def _with_remedy(error: UsageError, node: Node, task: Task) -> UsageError:
    if task.result is not None and not task.was_resolved_by_hand:
        return error
    is_untold = task.result is None and task.was_resolved_by_hand
    why = "it was resolved with no result, and it must return one" if is_untold else error.message
    return Unusable(
        "result_lost",
        f"{node.id} took effect and will not run again, but {why}. Supply its result with: "
        f"melra resolve {task.id} --as applied --result JSON",
        node.id,
    )
