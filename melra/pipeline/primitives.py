"""What a body may call besides steps. In an async body, each of these is awaited."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from melra.core import plan
from melra.errors import UsageError
from melra.pipeline import context
from melra.pipeline.calls import EffectVisit, StepVisit
from melra.pipeline.context import InBody, Kind
from melra.pipeline.declaration import DeclaredStep, Duration, checked_name, invalid, milliseconds
from melra.pipeline.visit import Visit
from melra.pipeline.waits import QuestionVisit, WaitVisit
from melra.spec.request import read_request
from melra.spec.source import as_json


def _read_clock() -> datetime:
    return datetime.now(UTC)


_NOW = DeclaredStep(_read_clock, "melra.now", Kind.READ)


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
    body = context.body("melra.ask")
    if (
        not isinstance(prompt, str)
        or not prompt
        or prompt.encode(errors="ignore").decode() != prompt
    ):
        raise invalid("the prompt of melra.ask must be text")
    if isinstance(choices, str | set | frozenset):
        raise invalid("the choices of melra.ask must be a list or a tuple")
    timeout_ms = None if timeout is None else milliseconds(timeout, "the timeout of melra.ask")
    node_id = body.scope.identify(checked_name(name), is_question=True)
    return _visit(
        body, QuestionVisit(body.scope, node_id, prompt, choices or (), timeout_ms, returns)
    )


def sleep(duration: Duration) -> Any:
    """A timer that outlives the process. It counts from when the body first came to it."""
    body, duration_ms = (
        context.body("melra.sleep"),
        milliseconds(duration, "melra.sleep's duration"),
    )
    if not body.is_async and body.scope.replay.loop_thread == body.thread:
        message = "this would block the event loop; make the workflow that sleeps async"
        raise UsageError("sleep_blocks_loop", f"melra.sleep in {body.scope.path}: {message}")
    return _visit(
        body, WaitVisit(body.scope, plan.Sleep(body.scope.identify("melra.sleep"), (), duration_ms))
    )


def now() -> Any:
    """The time, as a datetime in UTC that is the same on every replay."""
    body = context.body("melra.now")
    return _visit(body, StepVisit(body.scope, body.scope.identify(_NOW.name), _NOW, {}))


def effect(request: Mapping[str, Any]) -> Any:
    """Runs a task request under the policy, as a definition's node would, and gives its result."""
    body = context.body("melra.effect")
    checked = read_request(as_json(request, "the request"), "melra.effect")
    if checked.request_key is not None:
        raise invalid("melra.effect takes no requestKey; the run's id does that job")
    return _visit(body, EffectVisit(body.scope, body.scope.identify("melra.effect"), checked))


def _visit(body: InBody, visit: Visit) -> Any:
    return visit.pending() if body.is_async else visit.run()
