"""Planning a run from what a person names: a definition, its file, or `pipeline.py:name`."""

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import is_dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from melra.api import code
from melra.core.limits import Launch
from melra.core.values import CallShape
from melra.engine.blocking import run_here
from melra.engine.definitions import plan_run
from melra.engine.runtime import Runtime
from melra.errors import UsageError
from melra.log.stream import Stream
from melra.spec.inputs import Given
from melra.spec.source import as_json, load_file, located
from melra.values.objects import is_model


def plan_named(
    runtime: Runtime,
    reference: Path,
    texts: Mapping[str, str],
    run_id: str | None,
    launch: Launch | None = None,
    *,
    unless_unfinished: bool = False,
) -> Stream:
    """`texts` are the values of `--set`."""
    if code.is_program(reference):
        from melra.pipeline import namesakes, programs

        declared = code.named_workflow(reference)
        if is_queued := launch is not None and launch.is_queued:
            # No worker could ever take it up.
            declared.refuse_unless_callable_by_name()
            namesakes.refuse_if_one_of_several(declared)
        arguments = declared.signature.from_text(texts, declared.name)
        if unless_unfinished:
            programs.refuse_if_unfinished(runtime, declared, arguments)
        draft = programs.draft(declared, arguments, run_id, CallShape(0, tuple(texts)), launch)
        runtime.policies.root_for_new_work()
        runtime.ensure_store()
        return run_here(runtime.scheduler, programs.plan(runtime, draft, unattended=is_queued))
    return _plan_file(runtime, reference, Given(texts=texts), run_id, unless_unfinished, launch)


def plan_given(runtime: Runtime, definition: Any, inputs: Any, run_id: str | None) -> Stream:
    """A definition from Python: a path, a dict or a typed model."""
    if not isinstance(inputs or {}, Mapping):
        raise UsageError("option_invalid", "inputs must be a dict of values by name")
    given = Given(as_json(inputs or {}, "the inputs"))
    if isinstance(definition, str | PathLike):
        return _plan_file(runtime, Path(definition), given, run_id)
    source = "the definition"
    if is_dataclass(definition) or is_model(type(definition)):
        from pydantic import TypeAdapter

        dump = TypeAdapter(type(definition)).dump_python
        definition = dump(definition, mode="json", by_alias=True, exclude_none=True)
    raw = as_json(definition, source)
    return plan_run(runtime, raw, source, run_id, given)


def _plan_file(
    runtime: Runtime,
    path: Path,
    given: Given,
    run_id: str | None,
    unless_unfinished: bool = False,
    launch: Launch | None = None,
) -> Stream:
    with located(path), _without_collections():
        raw = load_file(path)
        return plan_run(
            runtime,
            raw,
            str(path),
            run_id,
            given,
            unless_unfinished=unless_unfinished,
            launch=launch,
        )


@contextmanager
def _without_collections() -> Iterator[None]:
    """A large definition is millions of objects in no cycle, which each would walk in vain."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
