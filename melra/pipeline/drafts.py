"""From a workflow and its arguments, as a caller gives them, to a run that can be recorded."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from melra.core.limits import Launch
from melra.effects.python.declaration import invalid
from melra.effects.python.signature import shape_of
from melra.pipeline import namesakes, programs, references
from melra.pipeline.callables import Workflow
from melra.pipeline.decorators import declaration_of
from melra.pipeline.launching import WorkflowName
from melra.pipeline.programs import Draft


def drafted(
    workflow: object,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    run_id: str | None,
    *,
    is_queued: bool = False,
) -> Draft:
    if is_queued and isinstance(workflow, str | WorkflowName):
        named = WorkflowName(workflow) if isinstance(workflow, str) else workflow
        by_name = replace(named._launch, is_queued=True)
        return Draft(None, references.new_run(by_name, args, kwargs, run_id))
    declared = declaration_of(workflow)
    launch = workflow._launch if isinstance(workflow, Workflow) else None
    if is_queued:
        # No worker could ever take it up.
        (declared.unbound or declared).refuse_unless_callable_by_name()
        namesakes.refuse_if_one_of_several(declared)
        launch = replace(launch or Launch(), is_queued=True)
    arguments = declared.signature.encode(args, kwargs, declared.name)
    return programs.draft(declared, arguments, run_id, shape_of(args, kwargs), launch)


def drafted_for_each(
    workflow: object, items: Iterable[Any], run_id: Callable[[Any], str] | None
) -> list[Draft]:
    """All are checked before any is recorded."""
    if run_id is not None and not callable(run_id):
        raise invalid(f"run_id must be a function that gives an item's id, not {run_id!r:.80}")
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise invalid(f"items must be a list, with one argument for each run; not {items!r:.80}")
    return [
        drafted(workflow, (item,), {}, run_id(item) if run_id else None, is_queued=True)
        for item in items
    ]
