"""One turn of driving a stream: ask the core what is due, and commit what starts now."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial

from melra.core import commands as cmd
from melra.core.budget import time_left_ms
from melra.core.due import Begin, Check, Start, Wake, Work, due
from melra.core.machines.run import RunStatus
from melra.core.machines.task import TaskStatus
from melra.core.state import State
from melra.effects.attempt import Attempt
from melra.engine import clock, dispatcher
from melra.engine.admission import Admission, admit
from melra.engine.committer import Proposal, refuse_unless_owner
from melra.engine.options import Options
from melra.engine.owner import Owner
from melra.errors import Refused

JobKey = tuple[str, str]


@dataclass(frozen=True, slots=True)
class Job:
    """Blocking work that the scheduler is to run. No two with one key run together."""

    key: JobKey
    run: Callable[[], None]
    attempt: Attempt | None = None
    survives_cancel: bool = False


@dataclass(slots=True)
class Turn:
    jobs: list[Job] = field(default_factory=list)
    has_more: bool = False  # the next turn may find work without waiting for a job
    wake_at: int | None = None
    cancelled: bool = False
    error: Exception | None = None  # it may still have jobs, whose intents were committed


class Driver:
    def __init__(self, owner: Owner, options: Options) -> None:
        self.owner = owner
        self.options = options
        self._journal = owner.runtime.journal
        self._committer = owner.runtime.committer

    def review_waiting(self) -> None:
        """Renews expired challenges, and applies today's policy and `--yes` to what waits."""
        owner, consent = self.owner, self.options.consent
        with self._journal.lock:
            state = owner.stream.state
            waiting = [
                (task.id, state.request_of(task), task.place.node if task.place else None)
                for task in state.tasks.values()
                if task.status is TaskStatus.AWAITING_APPROVAL
            ]
        proposals = []
        for task_id, request, node_id in waiting:
            subject = owner.subject(request, node_id)
            if subject.refusal():
                continue
            case = subject.case()
            with self._journal.read() as reader:
                assessment = subject.assess(case, reader)
            commands: list[cmd.Command] = [
                cmd.Review(task_id, assessment, subject.policy.approval_ttl_ms)
            ]
            if consent is not None:
                commands.append(cmd.Consent(task_id, consent))
            proposals.append(Proposal(owner.stream, commands, consent is not None, owner.epoch))
        self._committer.commit_together(proposals)
        if error := _first_error(proposals):
            raise error

    def turn(self, busy: Collection[JobKey], *, starting: bool) -> Turn:
        """With `starting` off it only looks, to notice a cancel."""
        owner, turn = self.owner, Turn()
        with self._journal.read() as reader:
            owner.stream.catch_up(reader)
            refuse_unless_owner(owner.stream, owner.epoch)
            state = owner.stream.state
            sequence = state.sequence
            turn.cancelled = state.run is not None and state.run.ending is RunStatus.CANCELLED
            compensating = state.run is not None and state.run.compensating
            slots = self.options.concurrency - len(busy) if starting else 0
            chosen = self._choose(state, busy, slots, turn)

        admissions: list[Admission] = []
        proposals: list[Proposal] = []
        try:
            for work in chosen:
                if isinstance(work, Start):
                    if compensating:
                        _refuse_while_anything_runs(owner)
                    subject = owner.subject(work.request, work.place.node if work.place else None)
                    admissions.append(admit(owner, work, subject, self.options.consent))
                    proposals.append(admissions[-1].proposal)
                elif isinstance(work, Begin):
                    begin = [cmd.BeginNode(work.node_id)]
                    proposals.append(Proposal(owner.stream, begin, False, owner.epoch))
                else:
                    turn.jobs.append(_observing_job(owner, work))
        except BaseException:
            for admission in admissions:
                admission.withdraw()
            raise

        if proposals:
            with self._journal.lock:
                self._committer.commit_together(proposals)
                turn.jobs += filter(None, map(self._effect_job, admissions))
                turn.error = _first_error(proposals)
        # Work that needed no job, such as a checkpoint, leaves its slot free at once.
        turn.has_more = len(turn.jobs) < len(chosen) and owner.stream.state.sequence != sequence
        return turn

    def _choose(self, state: State, busy: Collection[JobKey], slots: int, turn: Turn) -> list[Work]:
        chosen: list[Work] = []
        for work in due(state, clock.now()):
            if len(chosen) >= slots:
                break
            if not self.options.covers(work.node_id):
                continue
            if isinstance(work, Wake):
                turn.wake_at = min(work.at, turn.wake_at or work.at)
            elif _key_of(work) not in busy:
                chosen.append(work)
        return chosen

    def _effect_job(self, admission: Admission) -> Job | None:
        attempt, state = admission.attempt, self.owner.stream.state
        if attempt is None or not admission.started:
            admission.withdraw()
            return None
        task = state.tasks[attempt.task_id]
        attempt.allow(time_left_ms(state, task, clock.now()))
        node = state.node_of(task)
        run = partial(dispatcher.carry_out, self.owner, admission)
        return Job(("task", task.id), run, attempt, bool(node and node.is_compensation))


def _refuse_while_anything_runs(owner: Owner) -> None:
    """A person may have called a change applied while it was still under way."""
    if task_id := owner.traces.still_running():
        raise Refused(
            "task_still_in_flight",
            f"nothing is undone yet, since task {task_id} has not ended: "
            f"{owner.traces.describe_holder(task_id)}. Resume once it has",
        )


def _key_of(work: Work) -> JobKey:
    task_id: str | None = getattr(work, "task_id", None)
    return ("task", task_id) if task_id else ("node", work.node_id or "")


def _observing_job(owner: Owner, work: Work) -> Job:
    key = _key_of(work)
    if isinstance(work, Check):
        return Job(key, partial(dispatcher.check, owner, work))
    return Job(key, partial(dispatcher.examine, owner, key[1]))


def _first_error(proposals: list[Proposal]) -> Exception | None:
    return next((proposal.error for proposal in proposals if proposal.error), None)
