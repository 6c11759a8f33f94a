"""What changes when several hosts share a store.

A lock that has come free proves a death only to the host on which the owner ran. From any other,
that owner may merely be cut off, and its effect may still land.
"""

from shlex import quote

from melra.core import commands as cmd
from melra.core import events as ev
from melra.core.machines.run import RunStatus
from melra.core.machines.task import UNSETTLED
from melra.core.state import State
from melra.core.task import Task
from melra.core.values import describe_host
from melra.errors import Refused

ON_OTHER_HOST = "workflow_on_other_host"


def pin(state: State, command: cmd.Pin, now: int) -> list[ev.Event]:
    refuse_if_complete(state)
    host = state.host if command.host is None else command.host
    return [] if state.is_local and state.host == host else [ev.RunPinned(host, command.by)]


def retire(state: State, command: cmd.RetireHost, now: int) -> list[ev.Event]:
    left = (task for task in state.tasks.values() if task.status in UNSETTLED)
    has_left_any = any(task.host == command.host and not task.is_host_retired for task in left)
    held = {
        ev.PermitsReturned(holder, permit.sequence): None
        for holder, permits in state.permits.items()
        for permit in permits
        if permit.process and permit.host == command.host
    }
    return [ev.HostRetired(command.host, command.by), *held] if has_left_any or held else []


def note_worker(state: State, command: cmd.NoteWorker, now: int) -> list[ev.Event]:
    earlier = last.processes if isinstance(last := state.last_entry, ev.HostSeen) else ()
    if command.process in earlier:
        return []
    others = (each for each in earlier if each not in command.gone)
    return [ev.HostSeen(command.host, (*others, command.process))]


def refuse_if_complete(state: State) -> None:
    """One that has failed, even in part, may yet be retried, and a cancelled one be undone."""
    if state.run and state.run.status is RunStatus.VERIFIED_COMPLETE:
        message = f"run {state.id} is {state.run.status}, so it needs no host"
        raise Refused("workflow_closed", message)


def distrust_remote_not_applied(state: State, task: Task, finding: cmd.Finding) -> cmd.Finding:
    if not isinstance(finding, cmd.NotApplied):
        return finding
    if finding.is_fenced or task.is_host_retired or task.host == state.owner_host:
        return finding
    may_return = not state.is_local or state.host == task.host
    return cmd.Unknown(
        f"it has not taken effect so far, but may still be running on {describe_host(task.host)}. "
        + "A worker or a resume there will settle it. " * may_return
        + "Before you resolve it, make sure that the process which ran it has ended"
    )


def belongs_elsewhere(state: State) -> Refused:
    return Refused(
        ON_OTHER_HOST,
        f"{state.id} has local effects, so only {describe_host(state.host)} drives it. Any "
        "approval or answer given is recorded, for a worker or a resume there. If that host is "
        f"gone for good, bring its workspace here and run: melra workflow rehost {quote(state.id)}",
    )
