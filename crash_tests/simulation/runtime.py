"""The engine's own runtime, put together from a simulated process's parts."""

from msgspec.structs import replace

from crash_tests.simulation.adapter import Adapter
from crash_tests.simulation.loop import Loop
from crash_tests.simulation.policies import ROOT, Policies
from crash_tests.simulation.store import KEYS, Store
from crash_tests.simulation.threads import pause
from crash_tests.simulation.traces import Traces
from melra.effects.python.adapter import PythonAdapter
from melra.engine import blocking, runtime, scheduler
from melra.engine.committer import Committer
from melra.engine.settings import Settings
from melra.engine.watcher import Watcher
from melra.log.journal import Journal


class Scheduler(scheduler.Scheduler):
    """It has no thread, and takes a turn when the seed says so."""

    def ensure_thread(self):
        pass

    @property
    def has_jobs(self):
        """Not counting a wait that Ctrl-C has left behind, which does nothing when it ends."""
        jobs = any(each.job.gi_code is not blocking._only.__code__ for each in self._jobs)
        return jobs or bool(self._arrived) or not self.ready.empty()

    def can_move(self, now):
        timer = self.next_timer()
        has_work = self._commits or self._arrived or not self.ready.empty()
        return bool(has_work) or (timer is not None and timer <= now)

    def turn(self):
        """It ends between a proposal and its commit, which is where most can go wrong."""
        self.commit_proposed()
        self.run_ready()

    def close(self):
        for running in self._jobs:
            running.job.close()


class Runtime(runtime.Runtime):
    def __init__(self, process):
        self.process, self.store = process, Store(process)
        super().__init__(Settings(home=ROOT))
        self.loop, self.traces, self.policies = Loop(process), Traces(process), Policies(process)
        self.adapters = {"file": Adapter(process), "python": PythonAdapter()}

    def for_caller(self, options, thread=None):
        return super().for_caller(replace(options, loop=self.loop), thread)

    def _open(self):
        self.journal = Journal(self.store, KEYS)
        self.journal.host = self.process.site
        self.committer = Committer(self.journal)
        self.scheduler = Scheduler(self._commit, self.process.host.clock.monotonic)
        self.watcher = Watcher(self.journal, self.scheduler)
        self.committer.announce = self.watcher.announce
        self.committer.on_behind = lambda: self.scheduler.spawn(
            runtime._write_derived_rows(self.committer)
        )

    def _commit(self, proposals):
        """A plain body that is alone commits on its own thread, which may be interrupted."""
        pause()
        self.committer.commit_together(proposals)
        self.process.last_streams |= {each.stream.id: each.stream for each in proposals}
        pause()
