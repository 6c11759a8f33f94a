"""The operator, who types commands. What they say about an effect is always true."""

import shlex
from functools import partial

from crash_tests.simulation import commands, requests
from crash_tests.simulation.invariants import Broken, demand
from crash_tests.simulation.store import RUN_ID
from crash_tests.simulation.world import Identity
from crash_tests.tally import Breach
from melra.api import exits, runs
from melra.core import commands as cmd
from melra.core import plan
from melra.core.machines.run import RunStatus
from melra.core.machines.task import UNSETTLED, UNSTARTED, TaskStatus
from melra.core.values import Fault, Reply
from melra.errors import NotFound, OwnedElsewhere, Refused

_BY = "someone"
_RESULT = b'{"value":null}'
_MAX_WORKERS = 2
# Looking ends no wait, and `family` has its own ways to send and to fork.
_NOT_THEIRS = ("melra limits", *(f"melra workflow {each}" for each in ("inspect", "send", "fork")))
_RESTORED = Fault("restored_backup", "it may have gone further since")


class Person:
    def __init__(self, host, run_id=RUN_ID):
        self.park = None  # why they first had to settle doubt
        self._host, self._run_id, self._judged = host, run_id, host.judge.of(run_id)
        self._process = host.new_shell()  # which no fault strikes
        self.stream = self._process.runtime.journal.unloaded(run_id)
        self._process.last_streams[run_id] = self.stream
        self._choices = host.choices
        self._wishes = self._judged.wishes

    @property
    def _state(self):
        self._process.runtime.journal.catch_up(self.stream)
        return self.stream.state

    def forget(self):
        """What a power cut may have taken."""
        self.stream.forget()

    def give(self, *given):
        before = self._state
        try:
            self._process.runtime.committer.append(self.stream, *given)
        except Refused:
            # The committer replaces a state that has run ahead of the log.
            demand(self.stream.state is before, Breach.BROKEN_RULE, "a refusal changed the state")
            raise
        self._judged.acknowledge(self.stream.state.sequence)
        self._wishes.record(given[0])

    def give_to(self, stream_id, *given):
        runtime = self._process.runtime
        runtime.committer.append(runtime.journal.stream(stream_id), *given)

    def follow_an_exit(self):
        """Giving up would end any run, and looking ends none, so neither is a way out."""
        printed = [each.command for each in exits.exits_of_run(self._state)]
        usable = [line for line in printed if " abandon " not in line and self._may_say(line)]
        if not usable:
            return
        line = self._choices.pick(usable)
        refusal = self._type(line)
        if refusal and not isinstance(refusal, OwnedElsewhere):
            raise Broken(Breach.NO_EXIT, f"`{line}` was printed, but is refused: {refusal.code}")

    # What they may do unprompted, whether or not it applies.

    def resume(self):
        self._type(f"melra workflow resume {self._run_id}")

    def start_a_worker(self):
        if sum(each.is_worker for each in self._host.processes) < _MAX_WORKERS:
            commands.start_worker(self._host)

    def retire_a_host(self):
        """The one that a parked task waits for, if there is one."""
        host, state = self._host, self._state
        if len(host.sites) > 1:
            awaited = [state.tasks[each].host for each in state.awaiting_host]
            site = self._choices.pick(
                [each for each in awaited if each in host.sites] or host.sites
            )
            host.note("person", f"retires {site or 'the first host'}")
            host.destroy_site(site)
            self.give(cmd.RetireHost(site, _BY))
            for run_id in host.judge.others_than(self._run_id):
                self.give_to(run_id, cmd.RetireHost(site, _BY))

    def halt(self):
        self._type(f"melra workflow {self._choices.pick(('pause', 'suspend'))} {self._run_id}")

    def back_up(self):
        self._type("melra log backup PATH")

    def cancel(self):
        self._type(
            f"melra workflow cancel {self._run_id}" + self._choices.pick(("", " --compensate"))
        )

    def abandon(self):
        self._type(f"melra workflow abandon {self._run_id} --reason TEXT")

    def retry(self):
        self._type(f"melra workflow retry {self._run_id}")

    def answer(self):
        plans = [node.plan for node in self._state.nodes.values()]
        names = [each.id for each in plans if isinstance(each, plan.Question | plan.Delegation)]
        if names := self._host.program.questions if self._host.program else names:
            pick = self._choices.pick
            answer = f"{pick(names)}={pick(('yes', 'no'))}"
            self._type(f"melra workflow resume {self._run_id} --input {answer}")

    def decide(self):
        if task_ids := self._likely_tasks(UNSTARTED):
            pick = self._choices.pick
            self._type(f"melra {pick(('approve', 'reject'))} {pick(task_ids)}")

    def resolve(self):
        task_ids = self._likely_tasks(UNSETTLED)
        lines = [
            f"melra resolve {each} --as {word}" for each in task_ids for word in cmd.Resolution
        ]
        if lines := list(filter(self._may_say, lines)):
            self._type(self._choices.pick(lines))

    def judge(self):
        """Perhaps twice, or too late."""
        questioned = [task for task in self._state.tasks.values() if task.questioned]
        if questioned:
            pick = self._choices.pick
            task, verdict = pick(questioned), pick(list(cmd.Verdict))
            judgement = pick(task.questioned.judgements)
            self._type(f"melra judge {task.id} --judgement {judgement.id} --verdict {verdict}")

    def _likely_tasks(self, statuses):
        """Failing those, any others, to be refused."""
        tasks = self._state.tasks
        return [task.id for task in tasks.values() if task.status in statuses] or list(tasks)[-2:]

    def _may_say(self, line):
        if not line.startswith("melra resolve"):
            return not line.startswith(_NOT_THEIRS)
        _, _, task_id, _, word, *_ = line.split()
        attempts = self._host.world.attempts_of(task_id)
        landed = [each for each in attempts if each.landed]
        over = all(each.over for each in attempts)
        if word == cmd.Resolution.APPLIED:
            # What has not landed and no longer can, they may do by hand.
            return bool(landed) or over
        return over and all(each.flawed or not each.is_mutation for each in landed)

    def _type(self, line):
        """Gives the refusal, if there is one."""
        self._host.note("person", line)
        words = shlex.split(line) if "'" in line else line.split()  # shlex is slow
        verb, subject, *flags = words[2:] if words[1] == "workflow" else words[1:]
        options = dict(zip(flags, [*flags[1:], None], strict=False))
        try:
            getattr(self, f"_{verb}")(subject, options)
        except (Refused, NotFound) as refusal:
            self._host.note("person", f"is refused: {refusal.code}")
            return refusal
        return None

    def _drive(self):
        if not self._state.run.has_ended:
            commands.start_driver(self._host, self._run_id)

    def _claim(self):
        self._process.run_alone(partial(runs.as_owner, self._process.runtime, self.stream))

    def _identity(self, task):
        return Identity.at(self._state, task.place)

    # The commands, which `_type` finds by their verbs.

    def _resume(self, _, options):
        if pair := options.get("--approval"):
            challenge_id, phrase = pair.split(":")
            tasks = self._state.tasks.values()
            task = next(t for t in tasks if t.challenge and t.challenge.id == challenge_id)
            self.give(cmd.Redeem(challenge_id, phrase, _BY))
            self._wishes.approve(*self._judged.subject_of(task), task.challenge.expires_at)
        if pair := options.get("--input"):
            name, text = pair.split("=")
            answer = cmd.Answer(name, Reply(text), _BY)
            if not self._state.run.halt and self._choices.fault(0.5):
                commands.start_driver(self._host, self._run_id, answer)
                return
            self.give(answer)
        if self._state.run.halt:
            self.give(cmd.Resume(_BY))
        self._drive()

    def _worker(self, *_):
        self.start_a_worker()

    def _pause(self, *_):
        self.give(cmd.Halt(RunStatus.PAUSED, _BY))

    def _suspend(self, *_):
        self.give(cmd.Halt(RunStatus.SUSPENDED, _BY))

    def _log(self, *_):
        """The history goes on in the backup."""
        self.give(cmd.Halt(RunStatus.PAUSED, "backup", _RESTORED))

    def _cancel(self, _, options):
        self.give(cmd.Cancel(_BY, "--compensate" in options))
        self._drive()

    def _abandon(self, *_):
        if not self._state.run.has_ended:
            self._claim()
        self.give(cmd.Abandon(_BY, "enough"))
        if any(task.status in UNSETTLED for task in self._state.tasks.values()):
            self.park = self.park or "it was abandoned in doubt"

    def _retry(self, _, options):
        repeated, state = options.get("--repeat"), self._state
        partial = {t.id for t in state.tasks.values() if t.status is TaskStatus.PARTIAL}
        self.give(cmd.Retry(_BY, frozenset([repeated] if repeated else ())))
        for attempt in self._host.world.attempts:
            is_of_the_node = attempt.identity.node == repeated and attempt.run_id == state.id
            if attempt.task_id == repeated or (is_of_the_node and attempt.task_id in partial):
                attempt.written_off = True
                self._wishes.withdraw(attempt.identity)
        if not repeated and self._choices.chance(0.5):
            self._mend(self._host.world.attempts)
        self._drive()

    def _approve(self, task_id, _):
        task = self._state.tasks[task_id]
        self.give(cmd.Approve(task_id, task.assessment.digest, _BY))
        self._wishes.approve(*self._judged.subject_of(task))

    def _reject(self, task_id, _):
        self.give(cmd.Reject(task_id, _BY))
        self._wishes.withdraw(self._identity(self._state.tasks[task_id]))

    def _judge(self, task_id, options):
        verdict = cmd.Verdict(options["--verdict"])
        self.give(cmd.Judge(task_id, options["--judgement"], verdict, _BY))
        if verdict is cmd.Verdict.CANNOT_TELL:
            self._host.world.attempts_of(task_id)[-1].flawed = True

    def _resolve(self, task_id, options):
        world, state = self._host.world, self._state
        task, word = state.tasks[task_id], cmd.Resolution(options["--as"])
        if task.status is TaskStatus.RUNNING:
            self._claim()
        why, identity = _why_parked(task), self._identity(task)
        supplies = word is cmd.Resolution.APPLIED and (
            "--result" in options or self._choices.chance(0.5)
        )
        self.give(cmd.Resolve(task_id, word, _BY, result=_RESULT if supplies else None))
        self.park = self.park or why
        attempts = world.attempts_of(task_id)
        if word is not cmd.Resolution.APPLIED:
            for attempt in attempts:
                attempt.written_off = attempt.landed
        elif any(each.landed for each in attempts):
            self._mend(attempts)
        else:
            by_hand = world.open(task_id, identity, requests.summary(state.request_of(task)))
            by_hand.key = state.step_keys(task.place).own
            by_hand.run_id, by_hand.history = state.id, state.run.history
            by_hand.landed = by_hand.over = True

    def _mend(self, attempts):
        for attempt in attempts:
            attempt.flawed = False


def _why_parked(task):
    if task.status is TaskStatus.VERIFIED_SUCCESS:
        return "its result was lost"
    if task.status is TaskStatus.VERIFYING:
        return "a person settled it before the engine looked"
    if task.status is not TaskStatus.RECOVERY_REQUIRED:
        return "an undo failed"
    if task.questioned:
        return "nobody could judge it"
    return task.error.message.rpartition("; ")[2] if task.doubt else "its evidence was unclear"
