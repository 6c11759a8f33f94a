"""One turn of driving a stream: ask the core what is due, and commit what starts now."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING

from melra.core import commands as cmd
from melra.core.budget import time_left_ms
from melra.core.due import Begin, Check, Fire, Prepare, Reconcile, Start, Verify, Wake, Work, due
from melra.core.machines.run import WAITING
from melra.core.machines.task import TaskStatus
from melra.core.plan import ForEach
from melra.core.state import State
from melra.effects.attempt import Attempt
from melra.engine import dispatcher
from melra.engine.admission import Admission, admit_together
from melra.engine.committer import Proposal, refuse_unless_owner
from melra.engine.options import DEFAULT_CONCURRENCY, Options
from melra.engine.owner import Owner
from melra.engine.subject import Subject
from melra.errors import Refused
from melra.spec.stored import is_template

if TYPE_CHECKING:
    from melra.engine.resolver import Resolver

JobKey = tuple[str, str]

# Any other refusal of a resolved request is the fault of its values, and would never pass.
_LACKS_OF_THIS_PROCESS = (
    "code_not_loaded",
    "code_ambiguous",
    "step_not_exposed",
    "verifier_not_registered",
    "background_job_refused",
)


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
    error: BaseException | None = None  # it may still have jobs, whose intents were committed


class Driver:
    def __init__(self, owner: Owner, options: Options) -> None:
        self.owner = owner
        self.options = options
        self._journal = owner.runtime.journal
        self._committer = owner.runtime.committer
        with owner.state() as state:
            plans = (node.plan for node in state.nodes.values())
            asked = [plan.concurrency for plan in plans if isinstance(plan, ForEach)]
        self.concurrency = options.concurrency or max([DEFAULT_CONCURRENCY, *asked])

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
            assessment = subject.assess(subject.case())
            commands: list[cmd.Command] = [subject.review(task_id, assessment)]
            if consent is not None:
                commands.append(cmd.Consent(task_id, consent))
            proposals.append(Proposal(owner.stream, commands, consent is not None, owner.epoch))
        self._committer.commit_together(proposals)
        if error := _first_error(proposals):
            raise error

    def turn(self, busy: Collection[JobKey], *, starting: bool) -> Turn:
        """With `starting` off it only looks, to notice a cancel."""
        owner, turn = self.owner, Turn()
        with self._journal.lock:
            self._journal.heed(owner.stream)
            refuse_unless_owner(owner.stream, owner.epoch)
            state = owner.stream.state
            sequence = state.sequence
            turn.cancelled = state.is_cancelled
            compensating = state.run is not None and state.run.compensating
            slots = self.concurrency - len(busy) if starting else 0
            chosen = self._choose(state, busy, slots, turn)

        starts: list[tuple[Start, Subject]] = []
        proposals: list[Proposal] = []
        for work in chosen:
            if isinstance(work, Verify | Reconcile | Check):
                turn.jobs.append(_observing_job(owner, work))
            elif isinstance(step := self._next_step(work), Subject):
                assert isinstance(work, Start)
                starts.append((work, step))
            else:
                proposals.append(Proposal(owner.stream, step, False, owner.epoch))
        if starts and compensating:
            _refuse_while_anything_runs(owner)
        admissions = admit_together(owner, starts, self.options.consent)
        proposals = [*(admission.proposal for admission in admissions), *proposals]
        if proposals:
            self._committer.commit_together(proposals)
            turn.jobs += filter(None, map(self._effect_job, admissions))
            turn.error = _first_error(proposals)
        # Work that needed no job, such as a checkpoint, leaves its slot free at once.
        turn.has_more = len(turn.jobs) < len(chosen) and owner.stream.state.sequence != sequence
        unmoved = (each.subject for each in admissions if not each.proposal.records)
        turn.has_more |= turn.error is None and any(map(owner.is_outdated, unmoved))
        return turn

    def _choose(self, state: State, busy: Collection[JobKey], slots: int, turn: Turn) -> list[Work]:
        chosen: list[Work] = []
        needs_a_person = state.run is not None and state.run.status in WAITING
        for work in due(state, self._journal.now()):
            if len(chosen) >= slots:
                break
            if not self.options.covers(work.node_id):
                continue
            if not isinstance(work, Wake):
                chosen += [work] * (_key_of(work) not in busy)
            elif not work.is_sleep or self.options.sleeps(needs_a_person=needs_a_person):
                turn.wake_at = min(work.at, turn.wake_at or work.at)
        return chosen

    def _next_step(self, work: Work) -> Subject | list[cmd.Command]:
        """What is to be admitted, or else commands that need no job."""
        if isinstance(work, Begin):
            return [cmd.BeginNode(work.node_id)]
        if isinstance(work, Fire):
            return [work.command]
        if isinstance(work, Prepare):
            with self.owner.state() as state:
                return self._resolver.prepare(state, work.node_id)
        assert isinstance(work, Start)
        if not is_template(work.request):
            return self.owner.subject(work.request, work.place.node if work.place else None)
        return self._resolved(work)

    def _resolved(self, start: Start) -> Subject | list[cmd.Command]:
        from melra.engine.resolver import never_dispatched

        with self.owner.state() as state:
            request = self._resolver.request(state, start)
        if isinstance(request, list):
            return request
        subject = self.owner.subject(request, None)
        refusal = subject.refusal()
        if refusal and refusal.code not in _LACKS_OF_THIS_PROCESS:
            return never_dispatched(start, refusal)
        return subject

    @cached_property
    def _resolver(self) -> "Resolver":
        from melra.engine.resolver import Resolver

        return Resolver()

    def _effect_job(self, admission: Admission) -> Job | None:
        if (attempt := admission.attempt) is None or not admission.started:
            admission.withdraw()
            return None
        # The state that the commit left, even if a later one has failed and dropped it.
        with self._journal.lock:
            state = admission.proposal.state
            assert state is not None
            task = state.tasks[attempt.task_id]
            attempt.allow(time_left_ms(state, task, self._journal.now()))
            node = state.node_of(task)
        run = partial(dispatcher.carry_out, self.owner, admission)
        return Job(("task", task.id), run, attempt, bool(node and node.is_compensation))


def _refuse_while_anything_runs(owner: Owner) -> None:
    """A person may have called a change applied while it was still under way."""
    with owner.state() as state:
        resolved = [task.id for task in state.tasks.values() if task.was_resolved_by_hand]
    if task_id := owner.traces.still_running(resolved):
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
