"""One pass through a workflow's body: what its calls share."""

import sys
from collections.abc import Collection, Iterable, Set
from threading import get_ident
from typing import TYPE_CHECKING, Any, NamedTuple

from melra.core.budget import still_waits
from melra.core.commands import Command, Emit
from melra.core.decide.programs import has_failed_by_a_bug
from melra.core.due import Wake, wait_in_line
from melra.core.plan import Call, Send, Spawn
from melra.core.state import Node, State
from melra.effects.python.declaration import Declared, DeclaredStep
from melra.engine.blocking import WaitingThread, run_here
from melra.engine.jobs import Job
from melra.engine.owner import Owner
from melra.errors import Diverged, Fail, Rejected, TimedOut, UsageError
from melra.pipeline.newborns import Newborns
from melra.pipeline.scope import Scope

if TYPE_CHECKING:
    from melra.pipeline.async_body import AsyncBody
    from melra.pipeline.patches import Patches


# A shorter wait keeps a plain body on its thread, if few are in use. A longer one costs a replay.
SHORT_WAIT_MS = 1000
_FEW_THREADS = 64


class Waiting(NamedTuple):
    """Why a call can go no further."""

    scope: Scope
    needs_a_person: bool
    until: int | None
    wake: Wake | None
    expected_until: int | None = None  # for so long, a message or a child's end is waited for

    @property
    def is_in_line(self) -> bool:
        return self.wake is not None and self.until is None

    @property
    def is_for_a_task(self) -> bool:
        return self.is_in_line or (self.wake is not None and not self.wake.is_sleep)


class Replay:
    def __init__(self, owner: Owner, sure_to_come: Set[str] = frozenset()) -> None:
        self.owner = owner  # a later one, if an async body has stayed in memory since
        self.async_body: AsyncBody | None = None
        self.workflow: Declared | None = None
        self.newborns = Newborns()
        self.waits: dict[str, Waiting] = {}  # by node
        self.error: BaseException | None = None
        self.sure_to_come = sure_to_come  # recorded mutations that earlier passes came to
        self.overtaken: dict[str, Diverged] = {}  # each with the error if it is never come to
        self.is_over = False  # nothing more starts
        self.is_closed = False  # and no more calls are made
        self.is_cut_short = False  # a call was not let go on, so `waits` may not be all there is
        self.is_dry = False  # it only shows whether the body still matches its record
        self.met: set[str] = set()  # of the recorded calls
        self.patches: Patches | None = None
        self.mutations: dict[str, DeclaredStep] = {}  # by call, as each may have its own undo
        self.root_causes: dict[str, BaseException] = {}
        self.unawaited: dict[str, None] = {}
        self.exception_at_start: BaseException | None = None
        self._declared: dict[str, Declared] = {}
        self._failures: dict[int, tuple[BaseException, tuple[str, ...]]] = {}
        self._bugs: dict[int, tuple[BaseException, str]] = {}
        self._calls_at_failure: dict[str, list[tuple[Scope, int]]] = {}
        with owner.locked as state:
            # What has finished never changes, so replaying it needs no lock.
            self.state, self.recorded = state, dict(state.nodes)
            self.finished = set(state.the_run().ends)
            self.is_fork = state.the_run().created.fork is not None
            self.emitted = _emitted(state, owner.stream.unsent)
            self.unmatched = _mutations_by_scope(state)
        self._recorded_mutations = self._not_come_to()

    def run(
        self, job: Job[None], scope: Scope, *, here: bool, thread: WaitingThread | None = None
    ) -> None:
        """For plain code. The engine's own troubles, and Ctrl-C, are not for the body to catch."""
        owner, scheduler = self.owner, self.owner.runtime.scheduler

        def on_scheduler() -> None:
            (thread or WaitingThread(scheduler)).wait_for(
                owner.held(job), owner.options.interruption
            )

        if self.async_body and self.is_in_async_body():
            with self.async_body.loop.hidden():
                return self.run(job, scope, here=here, thread=thread)
        try:
            return run_here(scheduler, job, on_scheduler) if here else on_scheduler()
        except BaseException as error:
            owner.runtime.journal.tidy_after_interrupt()
            raise scope.abort(error) from None

    def block_async_body(self) -> None:
        """For plain code that has to wait. A replay will not pass it, so no coroutine may now."""
        self.is_closed |= self.is_in_async_body()

    def is_in_async_body(self) -> bool:
        return self.async_body is not None and self.async_body.loop.thread == get_ident()

    def wanted_waits(self) -> dict[str, Waiting]:
        """Once a body has returned, a call that it had cancelled no longer holds its run up."""
        has_returned = self.async_body is not None and self.async_body.has_returned
        return {
            node_id: wait
            for node_id, wait in self.waits.copy().items()
            if not has_returned or wait.scope.is_wanted or wait.is_for_a_task
        }

    def next_wake(self, waits: Collection[Waiting], deadlines: Iterable[int] = ()) -> int | None:
        """The earliest of these times that this drive would wait for."""
        options, needs_a_person = self.owner.options, any(each.needs_a_person for each in waits)
        if options.is_in_the_way():
            return None
        sleeps, now = (
            options.sleeps(needs_a_person=needs_a_person),
            self.owner.runtime.journal.now(),
        )
        times = [w.wake.at for w in waits if w.wake and (sleeps or not w.wake.is_sleep)]
        times = [at for at in times if at - now <= options.longest_wait_ms]
        # One of asyncio's may be the time limit of a person, and a short one is like any work.
        longest_ms = max(SHORT_WAIT_MS, options.longest_wait_ms if sleeps else 0)
        times += (at for at in deadlines if not needs_a_person and at - now <= longest_ms)
        return min(times, default=None)

    def next_look_at_a_line(self, state: State, waits: Collection[Waiting]) -> int | None:
        """Until when this drive would wait for a limit, if any call does."""
        if not state.in_line:
            return None
        wake = wait_in_line(state, self.owner.runtime.journal.now())
        people = [each for each in waits if each.needs_a_person]
        return self.next_wake([*people, *(w._replace(wake=wake) for w in waits if w.is_in_line)])

    def expects_news_until(self, waits: Iterable[Waiting]) -> int:
        """Until when this drive would stay for a message or a child's end, or else 0."""
        options, now = self.owner.options, self.owner.runtime.journal.now()
        until = max((each.expected_until or 0 for each in waits), default=0)
        is_worth_it = 0 < until - now <= SHORT_WAIT_MS and options.wave is None
        return until if is_worth_it and not options.is_in_the_way() else 0

    def linger(self, waiting: Waiting, news: int) -> Job[bool]:
        """Waits with the plain body left as it is, if that is worth it. Says whether it has."""
        owner, others = self.owner, self.waits.copy()
        if waiting.wake and self.next_wake([waiting, *others.values()]) is not None:
            until = waiting.wake.at
        elif not (until := self.expects_news_until([waiting])):
            return False
        is_short = until - owner.runtime.journal.now() <= SHORT_WAIT_MS
        has_room = owner.runtime.scheduler.threads.busy <= _FEW_THREADS
        with owner.locked as state:
            # Only a new pass can act on an answer to another call, so this makes way for one.
            has_news = not all(still_waits(state, state.nodes[each]) for each in others)
        if has_news or not (owner.options.thread or (is_short and has_room)):
            return False
        with owner.listening() as signal:
            if news == owner.news and not owner.options.interruption.requested:
                yield from (owner.rest if waiting.wake else owner.await_news)(signal, until)
        return True

    def timer_to_set_anew(self) -> str | None:
        """The last that fired, unless a mutation has been called since, maybe because of it."""
        timer = self.async_body and self.async_body.last_timer
        with self.owner.locked as state:
            if not (timer and (end := state.the_run().ends.get(timer))):
                return None
            later = (node for node in state.nodes.values() if node.added_sequence > end.sequence)
            return None if any(map(_is_mutation, later)) else timer

    def break_cycles(self) -> None:
        """Once the pass is over, so that its results are freed without waiting for a collection."""
        self.async_body = None
        for held in (self._failures, self._bugs, self._calls_at_failure, self.root_causes):
            held.clear()

    def come_to(self) -> set[str]:
        """The recorded mutations that the body has called, in this pass or the ones before."""
        return {*self.sure_to_come, *(self._recorded_mutations - self._not_come_to())}

    def _not_come_to(self) -> set[str]:
        return {mutation for calls in self.unmatched.values() for mutation in calls.values()}

    def must_stop(self, state: State) -> bool:
        """Whether nothing more may start."""
        run = state.the_run()
        owner = self.owner
        is_stopped = (
            self.is_over
            or self.is_dry
            or self.error
            or owner.error
            or owner.options.interruption.requested
        )
        return bool(is_stopped or self.overtaken or run.halt or not run.follows_body)

    def is_unwinding(self) -> bool:
        """A `finally` that runs because of Ctrl-C would record calls that no replay makes."""
        handled = sys.exception()
        is_exit = isinstance(handled, KeyboardInterrupt | SystemExit)
        if is_exit and handled is not self.exception_at_start:
            self.error = self.error or handled
            return True
        return self.is_closed

    def meet(self, declared: Declared) -> None:
        known = self._declared.setdefault(declared.name, declared)
        are_methods = known.needs_self and declared.needs_self  # as when one overrides the other
        if known is not declared and _code(known) is not _code(declared) and not are_methods:
            if _where(known) == _where(declared):
                raise UsageError(
                    "name_duplicate",
                    f"two different functions are named {declared.name!r} in this run, both made "
                    f"at {_where(known)} with values of their own. Declare it once, and pass it "
                    "those or keep them in `self`; or give each a name=",
                )
            raise UsageError(
                "name_duplicate",
                f"two different functions are named {declared.name!r} in this run "
                f"({_where(known)} and {_where(declared)}); give one of them a name= of its own",
            )

    def blame(self, error: BaseException, node_ids: tuple[str, ...]) -> None:
        """Marks an exception as the failure of these nodes."""
        self._failures[id(error)] = (error, node_ids)

    def note_failure(self, node: Node, error: Exception, scope: Scope) -> None:
        self.blame(error, (node.id,))
        if has_failed_by_a_bug(node):
            self._bugs[id(error)] = (error, node.id)
        self._calls_at_failure[node.id] = [(each, each.calls) for each in scope.outwards()]
        self.excuse_unawaited()

    def excuse_unawaited(self) -> None:
        """An exception may rightly keep a body from calls that it had made ready."""
        self.unawaited.clear()

    def has_acted_on(self, culprits: tuple[str, ...]) -> bool:
        """Whether a scope that one of these failures passed through has made a call since."""
        then = (pair for name in culprits for pair in self._calls_at_failure[name])
        return any(scope.calls != calls for scope, calls in then)

    def calls_to_repeat(self, error: BaseException, state: State) -> tuple[str, ...]:
        """If it is a step's bug that the body did not catch, all calls that a mend should rerun.

        That includes those which failed alongside it, as the other items of a `map` do.
        """
        if isinstance(error, BaseExceptionGroup) and id(error) not in self._bugs:
            parts = (self.calls_to_repeat(part, state) for part in error.exceptions)
            return tuple({name: None for part in parts for name in part})
        if id(error) not in self._bugs:
            return ()
        uncaught = self._bugs[id(error)][1]
        unwound = {scope for scope, _ in self._calls_at_failure[uncaught]}

        def was_handled(node: Node) -> bool:
            then = self._calls_at_failure.get(node.id, ())
            return any(scope.calls != calls for scope, calls in then if scope not in unwound)

        bugs = list(filter(has_failed_by_a_bug, state.nodes.values()))
        together = {uncaught, *(self.culprits(error) or ())}
        since = min((each.finished_sequence for each in bugs if each.id in together), default=0)
        return tuple(n.id for n in bugs if n.finished_sequence >= since and not was_handled(n))

    def culprits(self, error: BaseException) -> tuple[str, ...] | None:
        """The nodes whose failure this is, directly or as a cause. None if it is a bug."""
        chain: list[BaseException] = []
        cause: BaseException | None = error
        while cause is not None and not any(cause is each for each in chain):
            chain.append(cause)
            cause = cause.__cause__
        for each in chain:
            if id(each) in self._failures:
                return self._failures[id(each)][1]
            if isinstance(each, BaseExceptionGroup):
                parts = [self.culprits(part) for part in each.exceptions]
                return None if None in parts else tuple(n for part in parts for n in part or ())
        return () if any(isinstance(each, Fail | Rejected | TimedOut) for each in chain) else None


def _mutations_by_scope(state: State) -> dict[str, dict[str, str]]:
    """For each scope, the calls in it that are or hold a mutation, each with that mutation."""
    by_scope: dict[str, dict[str, str]] = {}
    for node in filter(_is_mutation, state.nodes.values()):
        call_id = node.id
        while call_id:
            scope = call_id.rpartition("/")[0]
            by_scope.setdefault(scope, {}).setdefault(call_id, node.id)
            call_id = scope
    return by_scope


def _is_mutation(node: Node) -> bool:
    plan = node.plan
    return plan.is_mutation if isinstance(plan, Call) else isinstance(plan, Spawn | Send)


def _emitted(state: State, unsent: list[Command]) -> dict[str, int]:
    counts = {point: count for point, (count, _) in state.the_run().emitted.items()}
    return counts | dict(each.point for each in unsent if isinstance(each, Emit) and each.point)


def _code(declared: Declared) -> Any:
    # A step that a body declares anew on each call is still one function.
    function = declared.function
    plain = not hasattr(function, "__wrapped__") and not getattr(function, "__closure__", None)
    return getattr(function, "__code__", function) if plain else function


def _where(declared: Declared) -> str:
    code = getattr(declared.function, "__code__", None)
    return f"{declared.source}:{code.co_firstlineno}" if code else declared.source
