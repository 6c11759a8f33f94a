"""Handing runs of Python workflows to the workers."""

from collections.abc import Sequence

from melra.engine.jobs import Job
from melra.engine.runtime import Runtime
from melra.pipeline import programs
from melra.pipeline.programs import Draft

# It bounds how long other writers wait.
_RUNS_IN_A_COMMIT = 250


def enqueue(runtime: Runtime, drafts: Sequence[Draft]) -> Job[list[str]]:
    """Gives their ids, once all are durable. One that was known, or has been pruned, is left so."""
    run_ids: list[str] = []
    for start in range(0, len(drafts), _RUNS_IN_A_COMMIT):
        some = drafts[start : start + _RUNS_IN_A_COMMIT]
        streams = yield from programs.plan_all(runtime, some, unattended=True)
        run_ids += (stream.id for stream in streams)
        runtime.watcher.announce(run_ids[-1])
    return run_ids
