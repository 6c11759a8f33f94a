"""Showing other hosts that a worker lives on this one."""

from melra.core import commands as cmd
from melra.core.events import HostSeen
from melra.engine.jobs import Commit, Job
from melra.engine.proposals import Proposal
from melra.log.hosts import stream_of_host
from melra.log.journal import Journal


def record_worker(journal: Journal) -> Job[None]:
    """Once for each process. Its granter takes the lock again whenever a connection is lost."""
    with journal.lock:
        process = journal.leases.show_presence()
    stream = journal.stream(stream_of_host(journal.keys, journal.host))
    earlier = last.processes if isinstance(last := stream.state.last_entry, HostSeen) else ()
    gone = frozenset(each for each in earlier if not journal.leases.is_present(each))
    seen = cmd.NoteWorker(journal.host, process, gone)
    yield Commit((Proposal(stream, [seen], synced=journal.is_shared, is_quiet=True),))
