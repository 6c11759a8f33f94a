"""`emit` and `current`, for bodies and steps alike."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

from msgspec import json

from melra.effects.python.context import InStep, ambient, here
from melra.engine.outlet import OUTLET, call_of
from melra.errors import UsageError
from melra.pipeline.messages import checked_topic
from melra.pipeline.scope import Scope
from melra.values import codec


@dataclass(frozen=True)
class Current:
    """Where the calling code is. A body has only `run_id`, and a task with no run lacks that."""

    run_id: str | None
    node_id: str | None = None
    attempt: int | None = None  # from 1


class _Done:
    """There is nothing to wait for, but async code may await it."""

    def __await__(self) -> Generator[Any, None, None]:
        yield from ()


_DONE = _Done()


def emit(topic: str, value: Any) -> Any:
    """Tells whoever follows the run, as of a token or of progress. It waits for nothing."""
    place, outlet = _place("melra.emit"), OUTLET.get()
    tree = (
        value if codec.is_its_own_tree(value) else codec.encode(value, codec.ANY_CLASS, "an update")
    )
    topic, stored = checked_topic(topic, "melra.emit"), json.encode(tree)
    if isinstance(place, InStep):
        if outlet and place.task_id:  # and not a step that is called as a plain function
            outlet.emit(topic, stored, place.task_id)
    elif outlet and (point := place.next_update(topic)):
        outlet.emit(topic, stored, None, point)
    return _DONE


def current() -> Current:
    """The run that the calling code is in, and in a step its node and attempt."""
    place, outlet = _place("melra.current"), OUTLET.get()
    if isinstance(place, Scope):
        return Current(place.replay.state.id)
    if not (outlet and place.task_id):
        return Current(place.run_id)
    with outlet.runtime.journal.lock:
        state = outlet.state
        return Current(state.id if state.run else None, *call_of(state, place.task_id))


def _place(what: str) -> Scope | InStep:
    if not isinstance(place := here() or ambient(), Scope | InStep):
        raise UsageError(
            "outside_workflow",
            f"{what} was called outside a run; call it from a body or a step. A thread that a step "
            "starts needs its context: contextvars.copy_context().run",
        )
    return place
