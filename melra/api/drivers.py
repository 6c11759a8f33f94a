"""Who will take a run or a task further, and whether anybody will."""

from typing import NamedTuple

from melra.api.exits import Exit, secrets_wanted, ways_to_drive
from melra.api.views.tasks import exit_view
from melra.core.due import next_drive
from melra.core.launching import Holdup, holdup, is_enqueued, is_in_the_queue
from melra.core.machines.run import RunStatus
from melra.core.machines.task import TaskStatus
from melra.core.state import State
from melra.core.values import Mode, describe_host
from melra.log.hosts import HOST_STREAMS, last_sighting
from melra.log.journal import Journal
from melra.shown import Json, present, timestamp

# Whoever has just made work due is usually about to take it, and a worker may have to find a slot.
GRACE_MS, WORKERS_GRACE_MS = 1000, 5000

# The standings of a stream that its unfinished tasks share.
ADRIFT = ("interrupted", "undriven")


class Need(NamedTuple):
    """What a stream wants of a driver. It changes only with the stream."""

    due_at: int
    is_for_workers: bool
    is_queued: bool  # behind others, for a worker or a limit
    host: str | None  # the only one that may drive it
    facts: Json
    exits: list[Exit]


def need_of(state: State) -> Need | None:
    """None if it waits for a person or another run, or has ended."""
    run = state.run
    if run is None:
        is_cleared = (task := state.tasks.get(state.id)) and task.status is TaskStatus.PLANNED
        due_at = 0 if is_cleared and task and task.approval else None
    elif run.status is RunStatus.PLANNED and not (run.unattended or is_enqueued(state)):
        due_at = None  # Nobody has asked for it to begin.
    elif run.status in (RunStatus.PLANNED, RunStatus.RUNNING):
        due_at = 0 if is_in_the_queue(state) or _is_in_line(state) else next_drive(state)
    else:
        due_at = None
    return None if due_at is None else _need(state, due_at)


def _is_in_line(state: State) -> bool:
    """Only a live process hands out turns."""
    is_held = holdup(state) is Holdup.LIMIT or bool(state.in_line)
    return is_held and next_drive(state) != 0


def _need(state: State, due_at: int) -> Need:
    run, origin = state.run, state.the_origin()
    is_unbound = bool(run and run.is_unbound)
    files = sorted({source.path for source in state.sources})
    facts = present(
        code=[run.launch.reference] if run and run.launch and is_unbound else files or None,
        secrets=(run and secrets_wanted(state)) or None,
        mode=origin.mode if origin.mode is Mode.ENFORCED else None,
        host=describe_host(state.host) if state.is_local and state.host else None,
        isInLine=_is_in_line(state) or None,
        hasCaller=origin.caller is not None or None,
    )
    return Need(
        max(due_at, state.updated_at),
        bool(run and run.unattended),
        _is_in_line(state) or (is_enqueued(state) and not is_unbound),
        state.host if state.is_local else None,
        facts,
        ways_to_drive(state),
    )


def hosts_with_workers(journal: Journal) -> set[str]:
    with journal.read() as reader:
        own = reader.own_streams(HOST_STREAMS)
        seen = [it[0] for each in own if (it := last_sighting(journal.keys, reader, each))]
    return {each.host for each in seen if any(map(journal.leases.is_present, each.processes))}


def outlook(need: Need, workers: set[str], now: int) -> Json:
    """For one that no process owns. `kind` says who could go on with it."""
    has_worker = need.host in workers if need.host is not None else bool(workers)
    kind = "by_hand" if not need.is_for_workers else "worker" if has_worker else "no_worker"
    if kind == "worker":
        # A long queue is no fault, however long its last run has to wait.
        is_stalled = not need.is_queued and now - need.due_at >= WORKERS_GRACE_MS
    else:
        is_stalled = abs(now - need.due_at) >= GRACE_MS
    return present(
        kind=kind,
        isStalled=is_stalled,
        **{"wakeAt" if need.due_at > now else "since": timestamp(need.due_at)},
        **need.facts,
        next=[exit_view(each, phrases=False) for each in need.exits],
    )


def driver_view(journal: Journal, state: State, *, if_needed: bool = True) -> Json | None:
    """Without `if_needed`, it says who would go on if there were something to do."""
    need = need_of(state) if if_needed else _need(state, 0)
    if need is None:
        return None
    if journal.is_owned(state.id):
        return {"kind": "driven", "isStalled": False, "next": []}
    return outlook(need, hosts_with_workers(journal), journal.now())


def standing_by(driver: Json | None, status: str) -> str | None:
    """For one that no process owns: what to show in place of a status that says otherwise."""
    if driver and driver["isStalled"]:
        return "undriven"
    if status != RunStatus.RUNNING:
        return None
    return "asleep" if driver and "wakeAt" in driver else "waiting"
