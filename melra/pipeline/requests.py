"""A step's call as a request, so that it meets the same policy and log as any other."""

from collections.abc import Callable
from functools import lru_cache, partial

from msgspec import json

from melra.core.state import Node, State, Task
from melra.core.values import Brief
from melra.effects.python.adapter import PythonAdapter, PythonOperation
from melra.engine.owner import Owner
from melra.engine.subject import Subject
from melra.engine.witness import Witness
from melra.errors import UsageError
from melra.loops import Loop
from melra.pipeline.callee import Callee, Given
from melra.pipeline.declaration import MAX_SECONDS, DeclaredStep
from melra.pipeline.signature import Arguments
from melra.pipeline.values.codec import Tree
from melra.spec.request import LOCAL_AGENT, Request

_MAX_BACKOFF_MS = 60_000
_PRINCIPAL = LOCAL_AGENT.chain


def stored_request(name: str, arguments: Arguments) -> bytes:
    operation = {"kind": "python", "action": "call", "function": name, "kwargs": arguments}
    return json.encode({"goal": name, "operation": operation})


def recorded_call(stored: bytes) -> tuple[str, Arguments] | None:
    """The step's name and arguments, unless the request came from `melra.effect`."""
    request = json.decode(stored)
    operation = request["operation"]
    # A request that was validated has all of its defaults spelled out.
    is_step = operation["kind"] == "python" and "budget" not in request
    return (operation["function"], operation["kwargs"]) if is_step else None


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
    task = state.tasks[node.task_ids[-1]]
    by_hand = task.settlements[-1].event.resolved_by is not None
    try:
        if task.result is None and not by_hand:
            raise why_lost or UsageError("result_lost", "what it returned could not be stored")
        result = json.decode(task.result) if task.result else {"value": None}
        typed_by_hand = by_hand and not result.get("exact")
        return step.signature.decode_result(result["value"], node.id, typed_by_hand=typed_by_hand)
    except UsageError as error:
        raise _with_remedy(error, node, task) from None


def exact_result(tree: Tree) -> dict[str, Tree]:
    """A result that was given to `resolve` as a Python value, and so needs no converting."""
    return {"value": tree, "exact": True}


def bind_registered(step: DeclaredStep, operation: PythonOperation, loop: Loop) -> Callee:
    """For a step that a request names, with arguments in plain JSON."""
    arguments = step.signature.from_json(operation.args, operation.kwargs or {}, step.name)
    copies: Callable[[], Given] = partial(step.signature.decode, arguments, step.name)
    return Callee(step, step.name, copies, loop, called_by_body=False)


def _with_remedy(error: UsageError, node: Node, task: Task) -> UsageError:
    if task.result is not None and task.settlements[-1].event.resolved_by is None:
        return error
    return UsageError(
        "result_lost",
        f"{node.id} took effect and will not run again, but {error.message}. Supply its result "
        f"with: melra resolve {task.id} --as applied --result JSON",
    )
