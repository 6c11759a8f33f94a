"""Planning a run from what a person names: a definition's file, or `pipeline.py:name`."""

from collections.abc import Mapping
from pathlib import Path

from melra.api import code
from melra.engine.planner import plan_run
from melra.engine.runtime import Runtime
from melra.log.stream import Stream
from melra.spec.inputs import Given
from melra.spec.source import load_file, located


def plan_named(
    runtime: Runtime, reference: Path, texts: Mapping[str, str], run_id: str | None
) -> Stream:
    """`texts` are the values of `--set`."""
    if code.is_program(reference):
        from melra.pipeline import programs

        declared = code.named_workflow(reference)
        arguments = declared.signature.from_text(texts, declared.name)
        return programs.plan(runtime, declared, arguments, run_id)
    with located(reference):
        return plan_run(runtime, load_file(reference), str(reference), run_id, Given(texts=texts))
