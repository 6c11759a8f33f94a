"""The hosts of a store, what each has left, and saying that one is gone for good."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from melra.core import commands as cmd
from melra.core.machines.task import UNSETTLED, TaskStatus
from melra.core.state import State
from melra.core.values import FIRST_HOST
from melra.engine.proposals import Proposal
from melra.engine.runtime import Runtime
from melra.errors import LogDamaged, NotFound, Refused
from melra.log.hosts import HOST_STREAMS, last_sighting
from melra.log.journal import Journal
from melra.log.store import EVERY_ROW, Window
from melra.log.stream import Stream

# For the host that first had the store, whose own name is empty. Every other has a dash in it.
_FIRST = "first"
# An attempt of a task, or a permit that it took, with the number that tells it from a later one.
_Mark = tuple[str, str, int]


@dataclass
class Host:
    id: str
    seen_at: int = 0
    locks: set[str] = field(default_factory=set)  # any of which shows a process of its to live
    is_alive: bool = False
    running: int = 0
    in_doubt: int = 0
    permits: int = 0
    pinned: list[str] = field(default_factory=list)  # unfinished runs that only it may drive
    to_retire: dict[str, set[_Mark]] = field(default_factory=dict)  # by stream

    @property
    def name(self) -> str:
        return _FIRST if self.id == FIRST_HOST else self.id

    @property
    def has_left_any(self) -> bool:
        return bool(self.running or self.in_doubt or self.permits or self.pinned)


class _Hosts(dict[str, Host]):
    def __missing__(self, host: str) -> Host:
        return self.setdefault(host, Host(host))


def survey(journal: Journal) -> list[Host]:
    """The dead that have left something come first, then the living, and then the last seen."""
    hosts = list(_gather(journal).values())
    for host in hosts:
        _look_for_life(journal, host)
    return sorted(hosts, key=_urgency)


def retirable(journal: Journal, name: str) -> Host:
    host = next((each for each in _gather(journal).values() if each.name == name), None)
    if journal.is_stored and name == Host(journal.host).name:
        message = f"{name} is this host. A worker or a resume here settles what it has left"
        raise Refused("host_alive", message)
    if host is None:
        raise NotFound("host_not_found", f"no host is {name!r:.220}; `melra hosts` lists them")
    if _look_for_life(journal, host):
        raise Refused("host_alive", f"{name} has a live process. Stop that, then retire the host")
    return host


def retire(runtime: Runtime, shown: Host, by: str) -> list[str]:
    """Gives the streams that it changed. It covers only what was `shown`, which a person saw.

    Each stream has a commit of its own, so after a kill it is enough to do it again.
    """
    journal, changed = runtime.journal, []
    retirable(journal, shown.name)  # They may have been slow to answer.
    for stream_id, marks in shown.to_retire.items():
        stream = journal.stream(stream_id)

        def commands(reader: object, stream: Stream, marks: set[_Mark]) -> list[cmd.Command]:
            if _marks(stream.state, shown.id) - marks:
                message = f"{shown.name} has just started more work, in {stream.id}, so it lives"
                raise Refused("host_alive", f"{message}. Stop it, then retire it")
            return [cmd.RetireHost(shown.id, by)]

        retiring = partial(commands, stream=stream, marks=marks)
        if runtime.committer.commit(Proposal(stream, retiring, synced=True)):
            changed.append(stream_id)
    return changed


def _gather(journal: Journal) -> _Hosts:
    hosts, pinned = _Hosts(), dict[int | None, list[str]]()
    with journal.read() as reader:
        for stream_id in reader.own_streams(HOST_STREAMS):
            if sighting := last_sighting(journal.keys, reader, stream_id):
                seen, at = sighting
                hosts[seen.host] = Host(seen.host, at, set(seen.processes))
        tasks = (row for each in UNSETTLED for row in reader.tasks(Window(EVERY_ROW, each)))
        left_in = {row.stream: None for row in tasks}
        left_in |= {row.stream: None for row in reader.permits_in_use()}
        for row in reader.pinned_runs():
            pinned.setdefault(row.host, []).append(row.id)
    for state in _states(journal, list(left_in)):
        _note_what_is_left(hosts, state)
    for run_ids in pinned.values():
        # A row has only a digest of its host's name, so one run is asked for them all.
        if first := next(_states(journal, run_ids), None):
            host = hosts[first.host]
            host.pinned += run_ids
            _note_owners(hosts, first)
            if first.the_origin().host == host.id:
                host.seen_at = max(host.seen_at, first.created_at)
    return hosts


def _states(journal: Journal, stream_ids: list[str]) -> Iterator[State]:
    for stream_id in stream_ids:
        with suppress(LogDamaged):  # It must not hide the others; `melra log verify` names it.
            if (state := journal.stream(stream_id).state).origin:
                yield state


def _note_what_is_left(hosts: _Hosts, state: State) -> None:
    named = set()
    for task in state.tasks.values():
        if task.status in UNSETTLED:
            host, is_running = hosts[task.host], task.status is TaskStatus.RUNNING
            host.running += is_running
            host.in_doubt += not is_running
            host.seen_at = max(host.seen_at, task.started_at or 0)
            named.add(task.host)
    for permit in (each for held in state.permits.values() for each in held):
        if permit.process:
            hosts[permit.host].permits += 1
            hosts[permit.host].locks.add(permit.process)
            named.add(permit.host)
    for name in named:
        if marks := _marks(state, name):
            hosts[name].to_retire[state.id] = marks
    _note_owners(hosts, state)


def _note_owners(hosts: _Hosts, state: State) -> None:
    owners = state.ousted | ({state.owner: state.owner_host} if state.owner else {})
    for lease, host in owners.items():
        if host in hosts:
            hosts[host].locks.add(lease)


def _marks(state: State, host: str) -> set[_Mark]:
    """What retiring that host would change."""
    tasks = (task for task in state.tasks.values() if task.status in UNSETTLED)
    marks = {
        ("attempt", t.id, t.attempts) for t in tasks if t.host == host and not t.is_host_retired
    }
    return marks | {
        ("permit", holder, permit.sequence)
        for holder, permits in state.permits.items()
        for permit in permits
        if permit.process and permit.host == host
    }


def _look_for_life(journal: Journal, host: Host) -> bool:
    host.is_alive = any(map(journal.leases.is_present, host.locks))
    host.seen_at = journal.now() if host.is_alive else host.seen_at
    return host.is_alive


def _urgency(host: Host) -> tuple[bool, bool, int, str]:
    is_waited_for = host.has_left_any and not host.is_alive
    return not is_waited_for, not host.is_alive, -host.seen_at, host.id
