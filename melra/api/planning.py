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
from melra.engine.definitions import Draft, draft_run, plan_run, store_run
from melra.engine.needs import Weighing, leave_from_python
from melra.engine.policies import Policies
from melra.engine.runtime import Runtime
from melra.engine.settings import Settings
from melra.errors import InvalidDocument, UsageError
from melra.log.stream import Stream
from melra.policy.needs import Needs
from melra.spec.compiler import compile_definition
from melra.spec.inputs import Given
from melra.spec.source import as_json, load_file, located
from melra.values.objects import is_model


def plan_program(
    runtime: Runtime,
    reference: Path,
    texts: Mapping[str, str],
    run_id: str | None,
    launch: Launch | None = None,
    unless_unfinished: bool = False,
) -> Stream:
    """`texts` are the values of `--set`."""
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


def plan_given(
    runtime: Runtime, definition: Any, inputs: Any, run_id: str | None, *, allow_needs: bool = False
) -> Stream:
    """A definition from Python: a path, a dict or a typed model."""
    if not isinstance(inputs or {}, Mapping):
        raise UsageError("option_invalid", "inputs must be a dict of values by name")
    given = Given(as_json(inputs or {}, "the inputs"))
    if isinstance(definition, str | PathLike):
        draft = draft_file(runtime, Path(definition), given, run_id)
        if needs := draft.findings.needs:
            leave_from_python(allow_needs, draft.source, needs)
        return store(runtime, draft, allow_needs=allow_needs)
    source = "the definition"
    if is_dataclass(definition) or is_model(type(definition)):
        from pydantic import TypeAdapter

        dump = TypeAdapter(type(definition)).dump_python
        definition = dump(definition, mode="json", by_alias=True, exclude_none=True)
    raw = as_json(definition, source)
    return plan_run(runtime, raw, source, run_id, given)


def draft_file(
    runtime: Runtime, path: Path, given: Given, run_id: str | None, beside: str | None = None
) -> Draft:
    with located(path), _without_collections():
        return draft_run(runtime, load_file(path), str(path), run_id, given, beside=beside)


def store(
    runtime: Runtime, draft: Draft, launch: Launch | None = None, *, allow_needs: bool = False
) -> Stream:
    with _without_collections():
        return store_run(runtime, draft, launch, allow_needs=allow_needs)


def needs_of_file(settings: Settings, path: Path) -> Needs | None:
    """Those that the policy does not meet. Its requests are not vetted, so it needs no code."""
    policies = Policies(settings)
    weighing = Weighing(policies, policies.current(), policies.root_for_new_work())
    with located(path):
        compiled, _ = compile_definition(load_file(path), lambda part, where: [])
        needs = compiled.header.needs if compiled else None
        unmet = weighing.unmet(needs, must_exist=True) if needs else None
        if weighing.problems:
            raise InvalidDocument(str(path), weighing.problems)
    return unmet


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
