"""The operators of a family: one for each run, who can also send to it and fork it."""

from itertools import count

from crash_tests.simulation import calls, commands
from crash_tests.simulation.family.cast import KEYS, TOPICS
from crash_tests.simulation.person import Person
from melra.api import exits, forking, messages
from melra.core.machines.run import HALTED, RunStatus
from melra.core.machines.task import TaskStatus
from melra.core.plan import Question
from melra.engine.options import Options

_MAX_FORKS = 3
# No resume lifts these.
_DEAD_ENDS = ("fork_would_repeat", "limit_deadlock", "workflow_diverged")


class People:
    """It stands for whichever of them has the run that is in focus."""

    def __init__(self, host):
        self._host, self._choices = host, host.choices
        self._people, self._earlier_park = {}, None
        self._numbers, self._forks = count(1), 0

    def __getattr__(self, name):
        """So that a command can be chosen before its run is."""
        return lambda *arguments: getattr(self.of(self._host.judge.focus), name)(*arguments)

    @property
    def park(self):
        return self._earlier_park or next(
            filter(None, (p.park for p in self._people.values())), None
        )

    def of(self, run_id):
        if run_id not in self._people:
            self._people[run_id] = Person(self._host, run_id)
        return self._people[run_id]

    def forget(self):
        self._earlier_park, self._people = self.park, {}

    def send_two(self):
        for topic in TOPICS:
            self.send((topic,))

    def send(self, topics=TOPICS, keys=KEYS):
        """From a process of its own, which faults may strike."""
        host, pick, run_id = self._host, self._choices.pick, self._host.judge.focus
        process, value = host.new_process(), f"m{next(self._numbers)}"
        delivery = messages.delivery(pick(topics), value, pick(keys), "someone")
        host.note(process.name, f"melra workflow send {run_id} {delivery.message.topic} {value}")

        def send():
            runtime = process.runtime
            was_new = runtime.wait_for(
                lambda _: messages.send(runtime, run_id, delivery), Options()
            )
            with calls.reporting():
                host.judge.acknowledge_message(run_id, delivery.message, was_new)

        commands.start(process, send, may_be_refused=True)

    def fork(self):
        """From such a process too. Most often it is of a run that has ended."""
        host, choices = self._host, self._choices
        account = host.judge.books[host.judge.focus]
        if self._forks == _MAX_FORKS or not (nodes := [n for n in account.plans if ":" not in n]):
            return
        self._forks += account.has_ended
        at, process, new_id = choices.pick(nodes), host.new_process(), f"fork{next(self._numbers)}"
        repeat = [each for each in nodes[nodes.index(at) :] if choices.chance(0.1)]
        flags = "".join(f" --repeat {each}" for each in repeat)
        host.note(process.name, f"melra workflow fork {account.id} --at {at} --id {new_id}{flags}")

        def fork():
            stream = forking.fork(process.runtime, account.id, at, new_id, repeat)
            host.judge.of(new_id).acknowledge(stream.state.sequence)

        commands.start(process, fork, may_be_refused=True)

    def way_on(self, run_id):
        """What only a person can do for the run, if anything."""
        judge, person = self._host.judge, self.of(run_id)
        account, state = judge.books[run_id], judge.of(run_id).state
        receives, waits = account.open_receives(), {task.status for task in state.tasks.values()}
        if account.has_ended:
            return None
        if state.run.bug and state.run.bug.code in _DEAD_ENDS:
            return person.cancel
        if account.status in HALTED or (account.created.fork and not state.run.unattended):
            return person.follow_an_exit
        if any(isinstance(each, Question) for each in account.waiting_for_input()):
            return person.follow_an_exit
        if waits & {TaskStatus.AWAITING_APPROVAL, TaskStatus.RECOVERY_REQUIRED} or (
            account.status is RunStatus.RECOVERY_REQUIRED and account.is_undoing
        ):
            return person.follow_an_exit
        # One that has its message already must need no other to wake it.
        starved = {t for each in receives if not account.oldest(each.topics) for t in each.topics}
        printed = (each.command.split() for each in exits.exits_of_run(state)) if starved else ()
        topics = [words[4] for words in printed if words[2:3] == ["send"] and words[4] in starved]
        return (lambda: self.send(topics, (None,))) if topics else None
