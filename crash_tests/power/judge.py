"""Holds what the log claims against the record that was kept outside it."""

from crash_tests.tally import Breach
from melra.api.views.runs import run_view
from melra.core.machines.task import OPEN, TOOK_EFFECT
from melra.errors import StoreError
from melra.log import upkeep

RUN_ID = "run"


class Breached(Exception):
    def __init__(self, breach, detail):
        super().__init__(detail)
        self.breach = breach


def journal_of(machine):
    return machine.engine._embedding.runtime.journal


def effect_of(workload, task):
    node, lane, step = task.place.node, task.place.lane, task.place.step
    return workload.effects[f"{node}/{lane}/{step}" if lane or step else node]


def judge_store(machine, workload):
    """What must hold whenever no engine is at work, and so straight after a cut."""
    try:
        journal = journal_of(machine)
        flaws = upkeep.verify(journal).flaws
    except StoreError as error:
        raise Breached(Breach.FAILED_REBUILD, f"the store does not open: {error}") from error
    if flaws:
        raise Breached(Breach.FAILED_REBUILD, f"verify finds {flaws}")
    _judge_tasks(journal.stream(RUN_ID).state, workload, machine.landed())
    _judge_acknowledgement(journal, machine.record.acknowledged)


def judge_end(machine, workload):
    judge_store(machine, workload)
    run, landed = machine.engine.get(RUN_ID), machine.landed()
    if run.status == workload.ending and not machine.record.may_end_early:
        if missing := [effect for effect in workload.effects.values() if not landed[effect]]:
            raise Breached(Breach.FALSE_SUCCESS, f"it ended {run.status} without {missing}")
        _judge_files(machine.site.workspace, workload)
    elif not machine.record.may_end_early:
        raise Breached(Breach.FALSE_FAILURE, f"it ended {run.status}: {run.error}")

    before = _answers(machine)
    flaws = upkeep.rebuild(journal_of(machine)).flaws
    if flaws or _answers(machine) != before:
        raise Breached(Breach.FAILED_REBUILD, f"it answers differently once rebuilt {flaws}")


def _judge_tasks(state, workload, landed):
    statuses = {effect: [] for effect in workload.effects.values()}
    for task in state.tasks.values():
        if task.started_at is not None and not task.is_repeatable:
            statuses[effect_of(workload, task)].append(task.status)
    for effect, claims in statuses.items():
        account = f"{effect} landed {landed[effect]} times, and its tasks are {[*map(str, claims)]}"
        if landed[effect] > 1:
            raise Breached(Breach.DUPLICATE, account)
        if landed[effect] and not claims:
            raise Breached(Breach.UNLOGGED_EFFECT, account)
        if landed[effect] and not any(each in (*TOOK_EFFECT, *OPEN) for each in claims):
            raise Breached(Breach.FALSE_FAILURE, account)
        if sum(each in TOOK_EFFECT for each in claims) > landed[effect]:
            raise Breached(Breach.FALSE_SUCCESS, account)


def _judge_acknowledgement(journal, acknowledged):
    """An event's hash covers all before it, so the last one stands for every earlier call."""
    if acknowledged:
        sequence, digest = acknowledged
        with journal.read() as reader:
            found = [row.hash for row in reader.events(RUN_ID, sequence - 1, 1)]
        if found != [digest]:
            detail = f"a call had returned with event {sequence} logged, and that is gone"
            raise Breached(Breach.LOST_ACKNOWLEDGEMENT, detail)


def _judge_files(workspace, workload):
    for name, expected in workload.leaves.items():
        found = path.read_text(errors="replace") if (path := workspace / name).exists() else None
        if found != expected:
            raise Breached(Breach.FALSE_SUCCESS, f"{name} holds {found!r}, not {expected!r}")


def _answers(machine):
    journal = journal_of(machine)
    listed = [(run.id, run.status) for run in machine.engine.runs()]
    with journal.read() as reader:
        rows = reader.projection(RUN_ID)
    view = run_view(journal.stream(RUN_ID).state, reveal=True)
    return listed, view, rows.stream, set(rows.tasks), set(rows.touches)
