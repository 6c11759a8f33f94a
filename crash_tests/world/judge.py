"""Holding the engine's testimony against the ledger and the real files."""

import json
from collections import defaultdict

from crash_tests.tally import Breach, Violation
from crash_tests.world.effects import UNDO, effect_of
from crash_tests.world.ledger import Entry
from crash_tests.world.site import RUN_ID
from crash_tests.world.workflows import ANSWER, DIRECTORY
from melra.api.exits import exits_of_run
from melra.core import events as ev
from melra.core.machines.run import RunStatus
from melra.core.machines.task import OPEN, UNSETTLED, TaskStatus


def judge(site, workflow, testimony, *, finished):
    """`finished` is false after a kill, and true once the operator has done all that is offered."""
    found = [(Breach.FAILED_REBUILD, flaw) for flaw in testimony.flaws]
    if state := testimony.state:
        landed = site.ledger.count(Entry.LANDED)
        found += _judge_effects(workflow, state, landed)
        found += _judge_acknowledgements(site.ledger, testimony)
        found += workflow.stage.judge(site, state)
        if state.run and state.run.has_ended:
            found += _judge_ending(site, workflow, state, landed)
        elif finished:
            found.append((Breach.NO_EXIT, f"the run stays {state.run and state.run.status}"))
        elif state.run and not exits_of_run(state):
            found.append((Breach.NO_EXIT, f"the run is {state.run.status}, and names no exit"))
    return [Violation(*each) for each in found]


def _judge_effects(workflow, state, landed):
    tasks = defaultdict(list)
    for task in state.tasks.values():
        if not task.is_read:
            tasks[effect_of(state, task)].append(task)

    for effect in sorted({*landed, *tasks}):
        times, statuses = landed[effect], [task.status for task in tasks[effect]]
        intents = sum(task.attempts for task in tasks[effect])
        succeeded = statuses.count(TaskStatus.VERIFIED_SUCCESS)
        in_doubt = sum(status in OPEN for status in statuses)
        facts = f"{effect} landed {times} times, with {intents} intents; its tasks are "
        facts += ", ".join(statuses) or "none"
        if times > intents:
            yield Breach.UNLOGGED_EFFECT, facts
        if times < succeeded:
            yield Breach.FALSE_SUCCESS, facts
        if effect in workflow.idempotent:
            continue
        if times > max(1, workflow.landings[effect]):
            yield Breach.DUPLICATE, facts
        if min(times, intents) > succeeded + in_doubt:
            yield Breach.FALSE_FAILURE, facts


def _judge_acknowledgements(ledger, testimony):
    logged = set(map(_acknowledged_by, testimony.events))
    # The phrase of a task that has been cancelled meanwhile is accepted, and approves nothing.
    tasks = testimony.state.tasks.values()
    logged |= {(Entry.APPROVED, task.id) for task in tasks if task.status is TaskStatus.CANCELLED}
    for entry in sorted(set(Entry) - {Entry.LANDED, Entry.PARKED}):
        for subject in ledger.count(entry):
            if (entry, subject) not in logged:
                yield Breach.LOST_ACKNOWLEDGEMENT, f"{subject} was {entry}, and the log lacks that"


def _acknowledged_by(event):
    match event:
        case ev.RunCreated():
            return Entry.PLANNED, RUN_ID
        case ev.RunCancelled():
            return Entry.CANCELLED, RUN_ID
        case ev.TaskApproved():
            return Entry.APPROVED, event.task_id
        case ev.NodeAnswered() if event.value.text == ANSWER:
            return Entry.ANSWERED, event.node_id
        case ev.TaskJudged():
            return Entry.JUDGED, event.task_id
        case ev.TaskSettled() if event.resolved_by:
            return Entry.RESOLVED, event.task_id
        case _:
            return None


def _judge_ending(site, workflow, state, landed):
    run = state.run
    if any(task.status in UNSETTLED for task in state.tasks.values()):
        yield Breach.BROKEN_RULE, "the run ended with a task unsettled"
    if site.ledger.count(Entry.CANCELLED):
        yield from _judge_cancellation(workflow, run, landed)
        return

    if run.status is RunStatus.FAILED and _is_casualty(workflow, state):
        return

    complete = run.status is RunStatus.VERIFIED_COMPLETE
    breach = Breach.FALSE_SUCCESS if complete else Breach.FALSE_FAILURE
    if run.status is not workflow.status:
        yield breach, f"the run is {run.status} ({run.error}), and should be {workflow.status}"
        return
    breach = Breach.FALSE_SUCCESS if complete else Breach.BROKEN_RULE
    if missing := workflow.landings - landed:
        yield breach, f"the run is {run.status} without {', '.join(missing)}"
    if strays := landed.keys() - workflow.landings.keys():
        yield Breach.BROKEN_RULE, f"{', '.join(sorted(strays))} should never have landed"
    if (result := run.result and json.loads(run.result)) != workflow.result:
        yield breach, f"the run returned {result}, and not {workflow.result}"
    if workflow.files_after is not None and (files := _files(site)) != workflow.files_after:
        differing = sorted({name for name, _ in files.items() ^ workflow.files_after.items()})
        yield breach, f"the workspace is wrong at {', '.join(differing)}"


def _is_casualty(workflow, state):
    """It needed something that died with an earlier process, and says so."""
    codes = {task.error.code for task in state.tasks.values() if task.error}
    return state.epoch > 1 and workflow.casualty in codes


def _judge_cancellation(workflow, run, landed):
    if run.status is not RunStatus.CANCELLED:
        yield Breach.LOST_ACKNOWLEDGEMENT, f"the run was cancelled, and ended as {run.status}"
    for effect in workflow.undoable:
        done, undone = landed[effect], landed[UNDO + effect]
        if undone > done or (run.compensate and undone < done):
            yield Breach.BROKEN_RULE, f"{effect} landed {done} times, and its undo {undone}"


def _files(site):
    return {
        str(path.relative_to(site.work)): DIRECTORY if path.is_dir() else path.read_text()
        for path in site.work.rglob("*")
    }
