"""One pass through a workflow's body: what its calls share."""

import sys
from collections.abc import Awaitable, Callable, Set
from typing import Any, TypeVar

from melra.core.budget import wake_time
from melra.core.decide.programs import has_failed_by_a_bug
from melra.core.machines.node import FINISHED, WAITING
from melra.core.plan import Call
from melra.core.state import Node, State
from melra.engine.options import Options
from melra.engine.owner import Owner
from melra.errors import Diverged, Fail, Rejected, TimedOut, UsageError
from melra.loops import EventLoop
from melra.pipeline.declaration import Declared, DeclaredStep
from melra.pipeline.scope import Scope, Unwind
from melra.pipeline.turns import Turns

T = TypeVar("T")


class Replay:
    def __init__(
        self, owner: Owner, options: Options, sure_to_come: Set[str] = frozenset()
    ) -> None:
        self.owner = owner
        self.options = options
        self.loop: EventLoop = owner.runtime.loop
        self.loop_thread: int | None = None
        self.waits: list[str] = []  # the nodes at which the body has had to stop
        self.error: BaseException | None = None
        self.sure_to_come = sure_to_come  # recorded mutations that earlier passes came to
        self.overtaken: dict[str, Diverged] = {}  # each with the error if it is never come to
        self.over = False
        self.cut_short = False  # a call was not let go on, so `waits` may not be all there is
        self.missed_a_failure = False  # a call failed after its body had unwound
        self.mutations: dict[str, DeclaredStep] = {}  # by call, as each may have its own undo
        self.root_causes: dict[str, BaseException] = {}
        self.unawaited: dict[str, None] = {}
        self._declared: dict[str, Declared] = {}
        self._failures: dict[int, tuple[BaseException, tuple[str, ...]]] = {}
        self._bugs: dict[int, tuple[BaseException, str]] = {}
        self._calls_at_failure: dict[str, list[tuple[Scope, int]]] = {}
        self._exception_at_start = sys.exception()
        with owner.state() as state:
            # These never change, so replaying them needs no lock and never waits for a sync.
            self.recorded = state
            self.finished = {n.id: n for n in state.nodes.values() if n.status in FINISHED}
            self.recorded_unfinished = state.nodes.keys() - self.finished.keys()
            self.map_ends = dict(state.the_run().map_ends)
            self.turns = Turns(state.sequence if state.nodes or self.map_ends else 0)
            self.unmatched = _mutations_by_scope(state)
        self._recorded_mutations = self._not_come_to()

    def was_recorded(self, node_id: str) -> bool:
        """Before this pass began."""
        return node_id in self.finished or node_id in self.recorded_unfinished

    def come_to(self) -> set[str]:
        """The recorded mutations that the body has called, in this pass or the ones before."""
        return {*self.sure_to_come, *(self._recorded_mutations - self._not_come_to())}

    def _not_come_to(self) -> set[str]:
        return {mutation for calls in self.unmatched.values() for mutation in calls.values()}

    def must_stop(self, state: State) -> bool:
        """Whether nothing more may start."""
        run = state.the_run()
        stopped_here = self.over or self.error is not None or self.options.interruption.requested
        return stopped_here or bool(self.overtaken) or run.halt is not None or not run.follows_body

    def has_news(self, state: State) -> bool:
        """Whether a wait that the body has already stopped at has ended since."""
        nodes = (state.nodes[name] for name in self.waits)
        return any(node.status not in WAITING and not wake_time(state, node) for node in nodes)

    def is_being_interrupted(self) -> bool:
        """A `finally` that runs because of Ctrl-C would record calls that no replay makes."""
        handled = sys.exception()
        is_exit = isinstance(handled, KeyboardInterrupt | SystemExit)
        if is_exit and handled is not self._exception_at_start:
            self.error = self.error or handled
            return True
        return False

    def meet(self, declared: Declared) -> None:
        known = self._declared.setdefault(declared.name, declared)
        are_methods = known.needs_self and declared.needs_self  # as when one overrides the other
        if known is not declared and _code(known) is not _code(declared) and not are_methods:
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

    async def detached(self, work: Callable[[], Awaitable[T]]) -> T:
        """Awaits work that goes on even if the caller is cancelled.

        A task group cancels its other members when one has to wait for a person, and a mutation
        that was cancelled would be in doubt.
        """
        import anyio

        if (tasks := self.turns.tasks) is None:
            raise Unwind
        ended, values, error = anyio.Event(), list[T](), None

        async def run() -> None:
            nonlocal error
            try:
                values.append(await work())
            except anyio.get_cancelled_exc_class():
                raise
            except BaseException as raised:
                error = raised
            finally:
                ended.set()

        tasks.start_soon(run)
        await ended.wait()
        if not values:
            raise error or Unwind
        return values[0]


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
    return isinstance(node.plan, Call) and node.plan.is_mutation


def _code(declared: Declared) -> Any:
    # A step that a body declares anew on each call is still one function.
    function = declared.function
    plain = not hasattr(function, "__wrapped__") and not getattr(function, "__closure__", None)
    return getattr(function, "__code__", function) if plain else function


def _where(declared: Declared) -> str:
    code = getattr(declared.function, "__code__", None)
    return f"{declared.source}:{code.co_firstlineno}" if code else declared.source
