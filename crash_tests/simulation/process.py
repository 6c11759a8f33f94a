"""A simulated process: it owns the run, and does what is due, as the engine's driver does.

Its threads are generators. Each `yield` is a moment at which anything else may happen.
"""

from melra.engine.driving import has_work

from crash_tests.simulation import body, expressions, tasks
from crash_tests.simulation.log import Stream
from melra.core import commands as cmd
from melra.core.due import Begin, Check, Fire, Prepare, Reconcile, Start, Verify, Wake, due
from melra.core.machines.task import TaskStatus
from melra.engine import committer
from melra.engine.committer import Proposal
from melra.engine.options import Options
from melra.errors import OwnedElsewhere

_MAIN = "main"
_OPTIONS = Options()


class Process:
    def __init__(self, host, *, consents=False, concurrency=4, patient=True):
        self.host = host
        self.name = next(host.process_names)
        self.stream = Stream(self.name)
        self.stream.restore(host.judge.state)
        self.consents = consents  # it was given --yes
        self.patient = patient  # it waits for timers
        self.frozen = False
        self.fenced = False
        self.attempts = []
        self.busy = set()  # the threads that the main one waits for
        self._concurrency = concurrency
        self._threads = {_MAIN: self._drive()}
        self._dozed_at = None
        host.processes.append(self)

    def runnable(self):
        if self.frozen:
            return []
        dozes = self.busy and self._dozed_at == len(self.host.log.records)
        return [key for key in reversed(self._threads) if key != _MAIN or not dozes]

    def advance(self, key):
        try:
            next(self._threads[key])
            return
        except StopIteration:
            pass
        except OwnedElsewhere:
            self._notice_fence()
        del self._threads[key]
        self.busy.discard(key)
        self._dozed_at = None
        if not self._threads:
            self.host.processes.remove(self)

    def spawn(self, key, thread, *, awaited=True):
        self._threads[key] = thread
        if awaited:
            self.busy.add(key)

    def die(self):
        host = self.host
        host.processes.remove(self)
        self._release_lock()
        for attempt in (each for each in self.attempts if not each.over):
            if attempt.sent and attempt.is_mutation and host.choices.chance(0.5):
                host.orphans.append(attempt)
            else:
                attempt.over = True

    def propose(self, commands, *, synced=False):
        return Proposal(self.stream, commands, synced, self.stream.epoch)

    def commit(self, *commands):
        self.host.committer.commit(self.propose(commands))

    def testify(self, *commands):
        """A mutation's outcome is logged even if the run has a new owner."""
        self.host.committer.commit(Proposal(self.stream, commands, synced=False))

    def join(self):
        while self.busy:
            yield from self._doze()

    def _doze(self):
        self._dozed_at = len(self.host.log.records)
        yield

    def _drive(self):
        host, stream = self.host, self.stream
        wanted = True
        while wanted:
            yield
            if host.lock_holder:
                host.note(self.name, "finds the lock held")
                return
            host.lock_holder = self
            host.committer.commit(Proposal(stream, [cmd.Claim()], synced=False))
            stream.epoch = stream.state.epoch
            try:
                yield from self._work()
            except OwnedElsewhere:
                self._notice_fence()
            yield from self.join()
            host.log.sync()
            host.judge.acknowledge(seen := stream.state.sequence)
            self._release_lock()
            # Whoever appended just before it let go was told that it would act on that.
            state = stream.catch_up(host.log)
            now = self.host.now
            wanted = not self.fenced and state.sequence != seen and has_work(state, _OPTIONS, now)

    def _work(self):
        yield
        if self.stream.state.run.follows_body:
            yield from body.follow(self)
        if not self.stream.state.run.follows_body:
            for task in list(self.stream.state.tasks.values()):
                if task.status is TaskStatus.AWAITING_APPROVAL:
                    tasks.review(self, task)
            while (yield from self._turn()):
                pass

    def _turn(self):
        """Says whether there may be more to do."""
        host = self.host
        state = self.stream.catch_up(host.log)
        committer.refuse_unless_owner(self.stream, self.stream.epoch)
        pending = list(due(state, host.now))
        free = [w for w in pending if not isinstance(w, Wake) and _key_of(w) not in self.busy]
        if chosen := free[: self._concurrency - len(self.busy)]:
            yield from self._begin(chosen)
        elif self.busy:
            yield from self._doze()
        elif pending and self.patient:
            host.now = min(wake.at for wake in pending)
            yield
        else:
            return False
        return True

    def _begin(self, chosen):
        admissions, proposals, state = [], [], self.stream.state
        for work in chosen:
            match work:
                case Start() if commands := expressions.unresolved(self.host, state, work):
                    proposals.append(self.propose(commands))
                case Start():
                    admissions.append(tasks.admit(self, work))
                    proposals.append(admissions[-1].proposal)
                case Begin():
                    proposals.append(self.propose([cmd.BeginNode(work.node_id)]))
                case Prepare():
                    proposals.append(self.propose([expressions.prepare(state, work.node_id)]))
                case Fire():
                    proposals.append(self.propose([work.command]))
                case Check():
                    self.spawn(_key_of(work), tasks.check(self, work))
                case Verify() | Reconcile():
                    self.spawn(_key_of(work), tasks.examine(self, work.task_id))
                case _:
                    raise NotImplementedError(f"the simulated shell cannot do {work}")
        if proposals:
            yield
            for attempt in tasks.commit_intents(self, admissions, proposals):
                self.spawn(attempt.task_id, tasks.carry_out(self, attempt))

    def _notice_fence(self):
        self.fenced = True
        self.host.note(self.name, "is fenced off")

    def _release_lock(self):
        if self.host.lock_holder is self:
            self.host.lock_holder = None


def _key_of(work):
    return getattr(work, "task_id", None) or work.node_id
