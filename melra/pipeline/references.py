"""Runs that are enqueued as `module:name`, by a caller that does not have the code.

Their arguments are stored as they were given, and are fitted to the annotations by whoever has
those. A reference only ever finds what is loaded: nothing in the store makes a process import.
"""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import json

from melra.core.limits import Launch
from melra.core.state import State
from melra.core.values import CallShape, Program, Source
from melra.effects.python.declaration import Declared
from melra.effects.python.functions import WORKFLOWS
from melra.effects.python.signature import Arguments, shape_of
from melra.engine.monitors import callers_trace
from melra.engine.planner import NewRun, check_run_id
from melra.errors import Conflict, UsageError
from melra.pipeline import namesakes
from melra.pipeline.callables import Workflow
from melra.values import codec
from melra.values.digits import read_keeping_digits


def new_run(
    launch: Launch, args: Sequence[Any], kwargs: Mapping[str, Any], run_id: str | None
) -> NewRun:
    check_run_id(run_id)
    app, name = _split(reference := launch.reference or "")

    def stored(value: Any, which: object) -> codec.Tree:
        return codec.encode(value, codec.ANY_CLASS, f"argument {which} of {reference}")

    given = {
        "args": [stored(value, number) for number, value in enumerate(args, 1)],
        "kwargs": {key: stored(kwargs[key], key) for key in sorted(kwargs)},
    }
    return NewRun(
        Source("workflow", name, app), Program(json.encode(given)), run_id, launch, callers_trace()
    )


def find(reference: str) -> Declared:
    app, name = _split(reference)
    member = getattr(sys.modules.get(app), "__dict__", {}).get(name)
    found = [member._declared] if isinstance(member, Workflow) else []
    found = found or [each for each in WORKFLOWS.all() if _is_meant(each, app, name)]
    if len(found) > 1:
        files = ", ".join(each.source for each in found)
        raise UsageError("code_ambiguous", f"{reference} could be a workflow of any of {files}")
    if not found:
        beside = ", ".join(each.name for each in WORKFLOWS.all() if _is_meant(each, app, each.name))
        remedy = f"{app} has {beside}" if beside else f"import it, or add --app {app}"
        raise UsageError("code_not_loaded", f"no workflow {reference} is loaded; {remedy}")
    found[0].refuse_unless_callable_by_name()
    namesakes.refuse_if_one_of_several(found[0])
    return found[0]


def arguments_for(workflow: Declared, state: State) -> tuple[Arguments, CallShape]:
    given = read_keeping_digits(state.the_run().named_arguments or b"")
    args, kwargs = given["args"], given["kwargs"]
    return workflow.signature.from_trees(args, kwargs, workflow.name), shape_of(args, kwargs)


def refuse_another_run(state: State, workflow: Declared | None, new: NewRun) -> None:
    """For a known id, if it was enqueued by name, or is now."""
    run = state.run
    reference = run.launch.reference if run and run.launch else None
    if run is None or run.created.program is None:
        is_same = False
    elif workflow:
        is_same = _is_meant(
            workflow, *_split(reference or "")
        ) and not workflow.signature.difference(
            arguments_for(workflow, state)[0], json.decode(new.program.arguments)
        )
    elif reference:
        # The order of a dict's keys is no part of its value.
        ours, theirs = (
            json.decode(each or b"") for each in (new.program.arguments, run.named_arguments)
        )
        is_same = reference == (new.launch and new.launch.reference) and ours == theirs
    else:
        is_same = run.created.name == new.source.name  # Only its code could compare the arguments.
    if not is_same:
        other = f"a run of {run.created.name}, with other arguments or code" if run else "a task"
        raise Conflict("workflow_id_conflict", f"{state.id} is the id of {other}; choose another")


def _split(reference: str) -> tuple[str, str]:
    app, _, name = reference.partition(":")
    return app, name


def _is_meant(workflow: Declared, app: str, name: str) -> bool:
    """A script's module is `__main__`, so its file counts too."""
    file = app.removeprefix("./") if app.endswith(".py") else f"{app.replace('.', '/')}.py"
    is_there = workflow.module == app or f"/{workflow.source}".endswith(f"/{file}")
    return is_there and name in (workflow.name, getattr(workflow.function, "__name__", None))
