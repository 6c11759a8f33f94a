"""What a body may call besides steps. In an async body, each of these is awaited."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from melra.core import plan
from melra.effects.python.context import Kind
from melra.effects.python.declaration import (
    DeclaredStep,
    Duration,
    checked_name,
    invalid,
    milliseconds,
)
from melra.engine import lazy
from melra.errors import UsageError
from melra.pipeline.scope import current_scope
from melra.pipeline.task_calls import EffectCall, StepCall
from melra.pipeline.waits import QuestionCall, WaitCall
from melra.spec.source import as_json


def read_clock() -> datetime:
    return datetime.now(UTC)


_NOW = DeclaredStep(read_clock, "melra.now", Kind.READ)


def ask(
    prompt: str,
    *,
    name: str = "ask",
    choices: Sequence[Any] | None = None,
    timeout: Duration | None = None,
    returns: Any = Any,
) -> Any:
    """Waits for `Engine.answer(run_id, name, value)`, and gives that value.

    It raises `TimedOut` after `timeout`. `returns` is the annotation from which an answer such as
    a dataclass is rebuilt.
    """
    scope = current_scope("melra.ask")
    if (
        not isinstance(prompt, str)
        or not prompt
        or prompt.encode(errors="ignore").decode() != prompt
    ):
        raise invalid("the prompt of melra.ask must be text")
    if isinstance(choices, str | set | frozenset):
        raise invalid("the choices of melra.ask must be a list or a tuple")
    timeout_ms = None if timeout is None else milliseconds(timeout, "the timeout of melra.ask")
    node_id = scope.identify(checked_name(name), is_question=True)
    return QuestionCall(scope, node_id, prompt, choices or (), timeout_ms, returns).made()


def sleep(duration: Duration) -> Any:
    """A timer that outlives the process. It counts from when the body first came to it."""
    scope = current_scope("melra.sleep")
    duration_ms = milliseconds(duration, "melra.sleep's duration")
    if not scope.is_async and scope.replay.is_in_async_body():
        message = "this would block the event loop; make the workflow that sleeps async"
        raise UsageError("sleep_blocks_loop", f"melra.sleep in {scope.path}: {message}")
    return WaitCall(scope, plan.Sleep(scope.identify("melra.sleep"), (), duration_ms)).made()


def now() -> Any:
    """The time, as a datetime in UTC that is the same on every replay."""
    scope = current_scope("melra.now")
    return StepCall(scope, scope.identify(_NOW.name), _NOW, {}, is_awaited=scope.is_async).made()


def effect(request: Mapping[str, Any]) -> Any:
    """Runs a task request under the policy, as a definition's node would, and gives its result."""
    scope = current_scope("melra.effect")
    checked = lazy.read_request(as_json(request, "the request"), "melra.effect")
    if checked.request_key is not None:
        raise invalid("melra.effect takes no requestKey; the run's id does that job")
    return EffectCall(scope, scope.identify("melra.effect"), checked).made()
