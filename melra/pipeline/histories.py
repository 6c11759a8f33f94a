"""`continue_as_new`: ending a run's history, and beginning its body again."""

from typing import Any, NoReturn

from msgspec import json

from melra.core.values import Program
from melra.effects.python.signature import shape_of
from melra.errors import UsageError
from melra.pipeline.scope import Continuing, current_scope


def continue_as_new(*args: Any, **kwargs: Any) -> NoReturn:
    """Leaves the body, as `return` would, and calls it anew with these arguments.

    The run keeps its id, its inbox and its live children, and forgets its calls and their undos.
    """
    scope = current_scope("melra.continue_as_new")
    if scope.parent:
        raise UsageError(
            "continue_inside_call",
            f"melra.continue_as_new was called in {scope.path}, which is part of another run; call "
            "it from that run's own body, or start this workflow with melra.spawn",
        )
    workflow = scope.replay.workflow
    assert workflow is not None
    arguments = workflow.signature.encode(args, kwargs, workflow.name)
    raise Continuing(Program(json.encode(arguments), shape=shape_of(args, kwargs)))
