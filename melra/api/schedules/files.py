"""Loading the definitions that have a `schedule`."""

import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from melra import clock
from melra.api.schedules.occurrences import spelled
from melra.core.limits import Launch
from melra.engine import schedules
from melra.engine.definitions import Findings, check_definition, draft_run, store_run
from melra.engine.needs import Leave
from melra.engine.runtime import Runtime
from melra.engine.schedules import Occurrence, Scheduled
from melra.errors import InvalidDocument, Problem, UsageError
from melra.policy.needs import Needs
from melra.spec.deferring import INVALID
from melra.spec.inputs import Given, tidied
from melra.spec.schedules import TIME_INPUT
from melra.spec.source import load_file, located

# Each is a commit of its own.
_RUNS_AT_ONCE = 20


def load_schedules(
    runtime: Runtime, paths: Iterable[Path], leave: Leave | None = None
) -> dict[str, Scheduled]:
    """By name. Each is checked as a run of it would be.

    Without a `leave` to ask, one that needs more than the policy gives can only be looked at.
    """
    found: dict[str, Scheduled] = {}
    for path in {os.path.realpath(each): each for each in paths}.values():
        with located(path):
            name = (scheduled := _load(runtime, path, leave)).terms.name
        if other := found.get(name) or schedules.loaded().get(name):
            message = f"{path} and {other.source} each have a schedule named {name}; rename one"
            raise UsageError("code_ambiguous", message)
        found[name] = scheduled
    return found


def _load(runtime: Runtime, path: Path, leave: Leave | None) -> Scheduled:
    raw, source = load_file(path), str(path)
    compiled, problems = check_definition(runtime, raw)
    if compiled is None:
        raise InvalidDocument(source, problems)
    if (header := compiled.header).schedule is None:
        message = "is missing; add one, as in `schedule: {cron: '0 2 * * *'}`"
        raise InvalidDocument(source, [Problem(INVALID, "schedule", message)])
    inputs = tidied(raw.get("inputs")) or {}
    message = f"needs a default, since a schedule gives only `{TIME_INPUT}`, which is its time"
    lacking = (name for name, its in inputs.items() if name != TIME_INPUT and "default" not in its)
    problems = [Problem(INVALID, f"inputs.{name}", message) for name in lacking]
    found = Findings()
    if problems := problems or check_definition(runtime, raw, _given(raw, clock.now()), found)[1]:
        raise InvalidDocument(source, problems)
    if leave and found.needs:
        leave(source, found.needs)
    allowed = found.needs if leave else None
    terms = header.schedule.terms(header.name)
    return Scheduled(terms, source, partial(_enqueue, raw, source, allowed), _RUNS_AT_ONCE)


def _given(raw: Any, at: int) -> Given:
    return Given({TIME_INPUT: spelled(at)} if TIME_INPUT in (raw.get("inputs") or ()) else {})


def _enqueue(
    raw: Any,
    source: str,
    allowed: Needs | None,
    runtime: Runtime,
    some: Sequence[Occurrence],
    launch: Launch,
) -> None:
    for run_id, at in some:
        draft = draft_run(runtime, raw, source, run_id, _given(raw, at))
        # The policy or a symlink may have changed since, so that it would be given more.
        is_allowed = bool(allowed and (needs := draft.findings.needs) and allowed.covers(needs))
        store_run(runtime, draft, launch, allow_needs=is_allowed)
