"""`@melra.schedule`, and the runs that it makes of a workflow."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any, Literal, TypeVar

from msgspec.structs import replace

from melra.core.limits import Launch
from melra.core.values import CallShape
from melra.document import BadFields
from melra.effects.python.declaration import Declared, Duration, invalid
from melra.effects.python.functions import WORKFLOWS
from melra.engine import schedules
from melra.engine.blocking import run_here
from melra.engine.runtime import Runtime
from melra.engine.schedules import Occurrence, Scheduled
from melra.functions import is_decorated
from melra.pipeline import namesakes, programs
from melra.pipeline.callables import Workflow
from melra.pipeline.decorators import declaration_of
from melra.spec.cron import moment
from melra.spec.schedules import Recurrence, fault_of_name

W = TypeVar("W", bound=Workflow[..., Any])
_RUNS_IN_A_COMMIT = 250


def schedule(
    cron: str | None = None,
    *,
    every: Duration | None = None,
    zone: str = "UTC",
    missed: Literal["latest", "all", "none"] = "latest",
    overlap: bool = False,
) -> Callable[[W], W]:
    """Has workers run a workflow at the times of a `cron` text in `zone`, or `every` so often.

    It goes above `@melra.workflow`. The workflow is given the time, as a `datetime` in UTC.
    `missed` says which to fire of those that fell while no worker ran. Unless they may `overlap`,
    each waits for the one before to end.
    """
    if callable(cron):
        raise invalid("say when, as in @melra.schedule('0 2 * * *') or @melra.schedule(every=300)")
    try:
        when = Recurrence(cron=cron, every=_whole(every), zone=zone, missed=missed, overlap=overlap)
    except BadFields as bad:
        raise invalid(f"in @melra.schedule, {bad}") from None

    def declare(workflow: W) -> W:
        if not isinstance(workflow, Workflow):
            raise invalid(f"put @melra.schedule right above @melra.workflow, not {workflow!r:.80}")
        if workflow._declared.needs_self or workflow._declared.unbound:
            name = workflow._declared.name
            raise invalid(f"{name} is a method, and a worker has no instance; schedule a function")
        _refuse_unless_it_can_be_scheduled(declared := declaration_of(workflow))
        enqueue = partial(_enqueue, declared, workflow._launch or Launch())
        terms, is_current = when.terms(declared.name), partial(_is_current, declared)
        schedules.add(Scheduled(terms, declared.source, enqueue, _RUNS_IN_A_COMMIT, is_current))
        return workflow

    return declare


def _whole(every: Duration | None) -> Any:
    seconds = every.total_seconds() if isinstance(every, timedelta) else every
    return int(seconds) if isinstance(seconds, float) and seconds.is_integer() else seconds


def _refuse_unless_it_can_be_scheduled(workflow: Declared) -> None:
    name = workflow.name
    if fault := fault_of_name(name):
        raise invalid(f"the name {name!r:.80} {fault}")
    if other := schedules.loaded().get(name):
        raise invalid(
            f"{name} has a schedule already, in {other.source}. Give each schedule a workflow "
            "with a name of its own"
        )
    # A decorator may supply arguments, so only what it takes itself can be known.
    outermost = inspect.signature(workflow.function, follow_wrapped=False)
    signature = (
        outermost if is_decorated(workflow.function) else inspect.signature(workflow.function)
    )
    with suppress(TypeError):
        signature.bind(None)
        return
    raise invalid(
        f"{name} is scheduled, so it is called with its time and nothing else. Write it as "
        f"{name}(at: datetime), with a default for any other parameter"
    )


def _is_current(workflow: Declared) -> bool:
    return WORKFLOWS.by_file(workflow.name).get(workflow.source) is workflow


def _enqueue(
    workflow: Declared, own: Launch, runtime: Runtime, some: Sequence[Occurrence], launch: Launch
) -> None:
    workflow.refuse_unless_callable_by_name()
    namesakes.refuse_if_one_of_several(workflow)
    labels = tuple(sorted((dict(own.labels) | dict(launch.labels)).items()))
    drafts = []
    for run_id, at in some:
        arguments = workflow.signature.encode((moment(at),), {}, workflow.name)
        draft = programs.draft(workflow, arguments, run_id, CallShape(1, ()), own)
        # Its turn comes first, so that it holds no place in another limit while it waits for that.
        demands = (*launch.demands, *(draft.new.launch or own).demands)
        whole = replace(own, is_queued=True, labels=labels, demands=demands)
        drafts.append(draft._replace(new=draft.new._replace(launch=whole)))
    run_here(runtime.scheduler, programs.plan_all(runtime, drafts, unattended=True))
