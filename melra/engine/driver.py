"""Driving a stream: ask the core what is due, and start a job for each thing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

from melra.core import commands as cmd
from melra.core.budget import task_wake_time
from melra.core.due import Begin, Check, Fire, Prepare, Reconcile, Start, Verify, Wake, Work, due
from melra.core.machines.run import WAITING
from melra.core.machines.task import TaskStatus
from melra.core.plan import ForEach
from melra.core.state import OWN_STEP, State
from melra.core.values import Fault, Place
from melra.engine import lazy, provenance, task
from melra.engine.admission import review
from melra.engine.examination import check, examine
from melra.engine.jobs import Job, Signal, Wait, despite_shortage
from melra.engine.modes import options_for
from melra.engine.options import DEFAULT_CONCURRENCY, Options
from melra.engine.owner import Owner, owning
from melra.engine.prepared import PreparedRequest
from melra.engine.proposals import refuse_unless_owner
from melra.engine.runtime import Runtime
from melra.engine.threads import Callback
from melra.errors import OwnedElsewhere, Refused
from melra.log.stream import Stream
from melra.spec.stored import is_template

if TYPE_CHECKING:
    from melra.engine.resolver import Resolver

Preparing = Callable[[bytes, str | None], PreparedRequest]  # from a request and its node
_Lane = tuple[str | None, int]
# Any other refusal of a resolved request is the fault of its values, and would never pass.
_LACKS_OF_THIS_PROCESS = (
    "code_not_loaded",
    "code_ambiguous",
    "step_not_exposed",
    "verifier_not_registered",
    "background_job_refused",
)
# How long tasks that start together wait for the slowest one's baseline, to share a sync.
_WAVE_SECONDS = 1


class BodyBug(Exception):
    """The run has been suspended because of `error`. It is for whoever called to raise that."""

    def __init__(self, error: Exception, fault: Fault) -> None:
        super().__init__(str(fault))
        self.error = error
        self.fault = fault


def drive(
    runtime: Runtime,
    stream: Stream,
    options: Options,
    work: Callable[[Owner], Job[None]] | None = None,
    first: Sequence[cmd.Command] = (),
) -> Job[None]:
    """Owns the stream until it ends or waits. By default, the work is whatever is due."""
    options = options_for(runtime, stream, options)
    provenance.refuse_other_code(runtime, stream.state)
    require_secrets(stream.state)
    progress = -1

    def work_and_note(owner: Owner) -> Job[None]:
        nonlocal progress
        if (run := stream.state.run) and run.created.fork:
            from melra.engine.forks import catch_up_with_relatives

            yield from catch_up_with_relatives(owner)
        yield from work(owner) if work else Driver(owner).run()
        progress = stream.state.progress

    is_first = True
    # Whoever appended just before we let go was told that we would act on it.
    while is_first or (
        progress not in (-1, stream.state.progress)
        and not options.interruption.requested
        and has_work(stream.state, options, runtime.journal.now())
    ):
        try:
            progress = -1
            yield from owning(runtime, stream, options, work_and_note, first)
        except OwnedElsewhere:
            if is_first:
                raise
        is_first, first = False, ()


def require_secrets(state: State) -> None:
    """Before anything runs. A run that is only to be stopped may do without."""
    if (run := state.run) and run.created.secrets and not (run.has_ended or state.is_cancelled):
        lazy.values_of(run.created.secrets)


def has_work(state: State, options: Options, now: int) -> bool:
    """Whether driving it now would do anything, timers aside."""
    if (run := state.run) and run.follows_body and not run.halt:
        return run.body_due and options.wave is None
    if run and run.is_to_continue:
        return True
    pending = due(state, now)
    return any(options.covers(work.node_id) and not isinstance(work, Wake) for work in pending)


class Driver:
    """For a definition or a lone task, and for a program once its body has stopped."""

    def __init__(
        self, owner: Owner, options: Options | None = None, prepare: Preparing | None = None
    ) -> None:
        self._owner, self._options = owner, options or owner.options
        self._prepare = prepare or partial(PreparedRequest.at_node, owner)
        self._busy: set[_Lane] = set()
        self._undoing: set[str | None] = set()
        self._in_vain: dict[_Lane, object] = {}  # each with the circumstances of its last job

    def run(self) -> Job[None]:
        """After an error it starts nothing new, and lets running jobs end."""
        owner, options = self._owner, self._options
        with owner.locked as state:
            asked = [n.plan.concurrency for n in state.nodes.values() if type(n.plan) is ForEach]
            waiting = [t for t in state.tasks.values() if t.status is TaskStatus.AWAITING_APPROVAL]
        concurrency = options.concurrency or max([DEFAULT_CONCURRENCY, *asked])
        with owner.listening() as signal:
            for each in waiting:
                prepared = self._prepare(state.request_of(each), _node_at(each.place))
                self._spawn((each.id, 0), review(owner, each.id, prepared), signal)
                while len(self._busy) >= concurrency or (self._busy and each is waiting[-1]):
                    yield Wait(signal)
            while True:
                is_stopping = owner.error or options.interruption.requested
                wake_at = None if is_stopping else self._start_due(concurrency, signal)
                now = owner.runtime.journal.now()
                waits = wake_at is not None and wake_at - now <= options.longest_wait_ms
                if not self._busy and (not waits or options.is_in_the_way()):
                    return
                until = self._next_moment(wake_at, now)
                if self._busy or until is None:
                    yield Wait(signal, until and (until - now) / 1000)
                else:
                    yield from owner.rest(signal, until)

    def _start_due(self, concurrency: int, signal: Signal) -> int | None:
        """Gives the time at which more will be due."""
        owner, options, wake_at = self._owner, self._options, None
        chosen: dict[_Lane, Work] = {}
        with owner.locked as state:
            refuse_unless_owner(owner.stream, owner.epoch)
            needs_a_person = state.run is not None and state.run.status in WAITING
            circumstances = self._circumstances()
            for work in due(state, owner.runtime.journal.now()):
                if len(self._busy) + len(chosen) >= concurrency:
                    break
                if not options.covers(work.node_id):
                    continue
                if isinstance(work, Wake):
                    if not work.is_sleep or options.sleeps(needs_a_person=needs_a_person):
                        wake_at = min(work.at, wake_at or work.at)
                    continue
                lane = _lane_of(state, work)
                if lane not in self._busy and self._in_vain.get(lane) != circumstances:
                    chosen.setdefault(lane, work)
        wave = _Wave(
            [w for w in chosen.values() if isinstance(w, Start)], owner.runtime.scheduler.post
        )
        for lane, work in chosen.items():
            self._spawn(lane, self._do(work, wave), signal)
        return wake_at

    def _next_moment(self, wake_at: int | None, now: int) -> int | None:
        """The time limits of people are not waited for, but are kept to while something else is."""
        with self._owner.locked as state:
            if not (state.to_judge or (state.run and state.run.timers)):
                return wake_at
            limits = [task_wake_time(state.tasks[each]) for each in state.to_judge]
            limits += (
                state.nodes[name].wake_at for name in (state.run.timers if state.run else ())
            )
        return min(filter(None, [wake_at, *(at for at in limits if at and at > now)]), default=None)

    def _spawn(self, lane: _Lane, job: Job[None], signal: Signal) -> None:
        before = self._circumstances()

        def ended(value: None, error: BaseException | None) -> None:
            self._owner.error = self._owner.error or error
            self._busy.discard(lane)
            if self._circumstances() == before:
                self._in_vain[lane] = before  # To try it again at once would only spin.
            signal.set()

        self._busy.add(lane)
        self._owner.spawn(job, ended)

    def _circumstances(self) -> object:
        return self._owner.stream.state.sequence, id(self._owner.runtime.policies.last_read())

    def _do(self, work: Work, wave: _Wave) -> Job[None]:
        owner = self._owner
        match work:
            case Start():
                try:
                    yield from self._start(work, wave)
                finally:
                    wave.go_without(work)
            case Verify() | Reconcile():
                yield from examine(owner, work.task_id, self._prepare(work.request, work.node_id))
            case Check():
                yield from check(owner, work)
            case Begin():
                yield owner.commit(cmd.BeginNode(work.node_id))
            case Fire():
                yield owner.commit(work.command)
            case Prepare():
                yield owner.commit(*(yield from self._preparation(work.node_id)))

    def _preparation(self, node_id: str) -> Job[list[cmd.Command]]:
        from melra.engine import batches

        owner, runtime = self._owner, self._owner.runtime
        with owner.locked as state:
            if isinstance(found := self._resolver.prepare(state, node_id), list):
                return found
        yield from task.refuse_unless_at_home(owner)
        policy = owner.widen(runtime.policies.current())
        read = partial(batches.items_of, runtime, owner.workspace, policy, *found)
        preparing = partial(batches.preparation, state, state.nodes[node_id], read)
        return (yield from despite_shortage(preparing, blocks=True))

    def _start(self, start: Start, wave: _Wave) -> Job[None]:
        owner = self._owner
        with owner.locked as state:
            is_undo = state.run and state.run.compensating
            is_item = start.place and type(state.nodes[start.place.node].plan) is ForEach
        if is_undo and start.node_id not in self._undoing:
            yield from self._begin_undoing(start.node_id)
        if not (is_item or is_template(start.request)):
            prepared = self._prepare(start.request, _node_at(start.place))
        elif isinstance(resolved := self._resolved(start), list):
            yield owner.commit(*resolved)
            return
        else:
            prepared = resolved
        if state.run and state.run.created.fork and (yield from self._inherit(start, prepared)):
            return
        run = task.run_limited_task if prepared.has_limits else task.run_task
        yield from run(owner, start, prepared, ready=wave.wait(start))

    def _begin_undoing(self, node_id: str | None) -> Job[None]:
        try:
            yield from despite_shortage(
                partial(_refuse_while_anything_runs, self._owner), blocks=True
            )
        except Refused:
            if node_id not in self._undoing:  # or what runs is the undo of another of its items
                raise
        self._undoing.add(node_id)

    def _inherit(self, start: Start, prepared: PreparedRequest) -> Job[bool]:
        """Says whether a fork's task is not to be dispatched. An undo is always the fork's own."""
        owner, place = self._owner, start.place
        with owner.locked as state:
            is_open = place and start.dispatch and not state.nodes[place.node].is_compensation
            if not (place and is_open and state.precedent_for(place, prepared.stored)):
                return False
        task_id = start.task_id or next(owner.task_ids)
        yield owner.commit(cmd.Inherit(place, task_id, prepared.stored))
        return True

    def _resolved(self, start: Start) -> PreparedRequest | list[cmd.Command]:
        """What is to be admitted, or else the commands that record why nothing is."""
        from melra.engine.resolver import never_dispatched

        with self._owner.locked as state:
            request = self._resolver.request(state, start)
        if isinstance(request, list):
            return request
        if request == start.request:
            return self._prepare(request, _node_at(start.place))
        prepared = self._prepare(request, None)
        refusal = prepared.refusal()
        if refusal and refusal.code not in _LACKS_OF_THIS_PROCESS:
            return never_dispatched(start, refusal)
        return prepared

    @cached_property
    def _resolver(self) -> Resolver:
        from melra.engine.resolver import Resolver

        return Resolver()


class _Wave:
    """Tasks that have become due together, and whose intents share a commit."""

    def __init__(self, starts: Iterable[Start], post: Callable[[Callback], None]) -> None:
        self._post = post
        self._signals = {id(start): Signal() for start in starts}
        self._missing = set(self._signals)

    def go_without(self, start: Start) -> None:
        if self._missing == {id(start)}:
            self._go()
        self._missing.discard(id(start))

    def wait(self, start: Start) -> Job[None]:
        """They go on in the order in which they were due, whichever was ready first."""
        if len(self._signals) > 1:
            self._post(partial(self.go_without, start))  # by when it is waiting with the rest
            yield Wait(self._signals[id(start)], _WAVE_SECONDS)
            if self._missing:
                self._go()

    def _go(self) -> None:
        self._missing.clear()
        for signal in self._signals.values():
            signal.set()


def _node_at(place: Place | None) -> str | None:
    return place.node if place else None


def _lane_of(state: State, work: Work) -> _Lane:
    """No two jobs run in one lane together."""
    if isinstance(work, Start):
        place = work.place
    elif isinstance(work, Verify | Reconcile):
        place = state.tasks[work.task_id].place
    else:
        return work.node_id, OWN_STEP
    return (place.node, place.lane) if place else (None, 0)


def _refuse_while_anything_runs(owner: Owner) -> None:
    """A person may have called a change applied while it was still under way."""
    with owner.locked as state:
        resolved = [each.id for each in state.tasks.values() if each.was_resolved_by_hand]
    if task_id := owner.traces.still_running(resolved):
        raise Refused(
            "task_still_in_flight",
            f"nothing is undone yet, since task {task_id} has not ended: "
            f"{owner.traces.describe_holder(task_id)}. Resume once it has",
        )
