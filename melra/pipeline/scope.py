"""Scopes give calls their identity, and notice when a body no longer matches its record.

A call's id is its scope's path, its name and its occurrence: `ship#1[eu]/charge#2` is the second
`charge` in the item `eu` of the first `ship.map`.
"""

from collections.abc import Iterator
from functools import partial
from threading import get_ident
from typing import TYPE_CHECKING
from urllib.parse import quote
from uuid import UUID

from melra.core.values import Program
from melra.effects.python.context import InBody, here, outside_workflow
from melra.errors import Diverged, UsageError
from melra.pipeline.pending import Pending, Work, not_awaited

if TYPE_CHECKING:
    from melra.pipeline.async_body import Awaited
    from melra.pipeline.replay import Replay
    from melra.pipeline.slots import ItemSlots

MAX_KEY_CHARS = 200
Key = str | int | UUID


class Unwind(BaseException):
    """Leaves a body that can go no further for now. `except Exception` does not catch it."""


class Continuing(BaseException):
    """Leaves a body that is to begin again, with these arguments."""

    def __init__(self, program: Program) -> None:
        self.program = program


class Scope(InBody):
    __slots__ = (
        "_counts",
        "_dropped",
        "_ended",
        "_keyed",
        "_last_call",
        "calls",
        "closed",
        "is_abandoned",
        "is_async",
        "parent",
        "path",
        "replay",
        "siblings",
        "slots",
        "thread",
    )

    def __init__(self, replay: "Replay", path: str = "", parent: "Scope | None" = None) -> None:
        self.replay = replay
        self.path = path
        self.parent = parent
        self.is_async = False
        self.thread = 0  # that its body runs on, unless that is the async body's of the moment
        self.closed = False
        self.is_abandoned = False  # whoever awaited it was cancelled
        self.slots: ItemSlots | None = None  # of the map that it is an item of, if it needs one
        self.siblings: list[str] | None = None  # that map's items with mutations yet to be met
        self.calls = 0
        self._ended, self._last_call = False, ""
        self._counts: dict[tuple[str, bool], int] = {}
        self._keyed: set[str] = set()
        self._dropped: list[str] = []  # calls that can no longer be awaited

    def is_on_its_thread(self) -> bool:
        return self.replay.is_in_async_body() if self.is_async else self.thread == get_ident()

    @property
    def has_unwound(self) -> bool:
        """Whether a failure here could no longer reach the top of the body."""
        return any(scope.closed for scope in self.outwards())

    @property
    def is_wanted(self) -> bool:
        return not any(scope.is_abandoned for scope in self.outwards())

    def identify(self, name: str, key: str | None = None, *, is_question: bool = False) -> str:
        """The id of a call that is being made now. The first question of a name has just that."""
        if self._ended:
            # A coroutine that its body has left behind has no place in the record.
            raise Unwind
        if self.closed or self.replay.is_unwinding():
            raise self.unwind()
        if self._dropped:
            # It may be the question, or the timer, that was to hold this call back.
            raise self.abort(not_awaited(self._dropped[0]))
        self.calls += 1
        if key is None:
            count = self._counts[name, is_question] = self._counts.get((name, is_question), 0) + 1
            if 1 < count <= self._counts.get((name, not is_question), 0):
                message = f"a question and a step are both named {name!r}; rename one of them"
                raise UsageError("name_duplicate", message)
            own = name if is_question and count == 1 else f"{name}#{count}"
        elif (own := f"{name}@{key}") in self._keyed:
            message = f"{own} has been called already in this scope; give each call its own key"
            raise UsageError("key_duplicate", message)
        else:
            self._keyed.add(own)
        call_id, self._last_call = f"{self.path}/{own}" if self.path else own, own
        if self.replay.unmatched:
            self.match(call_id)
        return call_id

    def awaitable(self, call: "Awaited") -> Pending:
        assert self.replay.async_body
        work = partial(self.replay.async_body.result_of, call)
        return Pending(call.id, work, self.replay.unawaited, self._dropped)

    def task(self, call_id: str, work: Work, *scopes: "Scope") -> Pending:
        assert self.replay.async_body
        work = partial(self.replay.async_body.to_its_end, work, *scopes)
        return Pending(call_id, work, self.replay.unawaited, self._dropped)

    def next_timer(self) -> str:
        count = self._counts["", False] = self._counts.get(("", False), 0) + 1
        return f"{self.path}/(timer {count})".removeprefix("/")

    def next_update(self, topic: str) -> tuple[str, int] | None:
        """Where in the body it is, and how many that makes there. None if it is not to be emitted.

        That is so if it has been before, or if the body is only being unwound.
        """
        replay, point = self.replay, f"{self.path} {self._last_call} {topic}"
        if self.has_unwound or replay.is_closed or replay.is_dry or replay.error:
            return None
        count = self._counts[point, False] = self._counts.get((point, False), 0) + 1
        if count <= replay.emitted.get(point, 0) or not replay.state.the_run().follows_body:
            return None
        replay.emitted[point] = count
        return point, count

    def match(self, call_id: str) -> bool:
        """Says whether the call is, or holds, a recorded mutation."""
        return self.replay.unmatched.get(self.path, {}).pop(call_id, None) is not None

    def inner(self, call_id: str) -> "Scope":
        return Scope(self.replay, call_id, self)

    def outwards(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def unmatched(self) -> str | None:
        """A recorded mutation, here or in an enclosing scope, that the body has not come to."""
        for scope in self.outwards():
            # A copy, since the body may match one while a map's thread is looking.
            for mutation in self.replay.unmatched.get(scope.path, {}).copy().values():
                if scope is self or mutation not in self.replay.sure_to_come:
                    return mutation
        return None

    def unmatched_in_siblings(self) -> str | None:
        """If the items of a map have shifted, a new mutation may be the repeat of another's."""
        unmatched, sure_to_come = self.replay.unmatched, self.replay.sure_to_come
        for paths in filter(None, (scope.siblings for scope in self.outwards())):
            paths[:] = [
                each for each in paths if not sure_to_come >= {*unmatched.get(each, {}).values()}
            ]
            if paths:
                return next(m for m in unmatched[paths[0]].values() if m not in sure_to_come)
        return None

    def overtake(self, call_id: str, mutation: str) -> Unwind:
        """Stops a new mutation that has come ahead of a recorded one, which it may be a repeat of.

        A plain call cannot wait for other coroutines to catch up. So the pass replays what it can,
        and if one of them does come to the recorded mutation, the next pass lets this call go.
        """
        error = diverged(f"{call_id} is a new mutation", mutation)
        if self.replay.async_body is None or self.replay.unmatched.get(self.path):
            return self.abort(error)
        self.replay.overtaken.setdefault(mutation, error)
        return self.unwind()

    def end(self) -> None:
        """For a body that has returned, or failed."""
        self._ended = True
        if self.closed or self.replay.is_closed:
            # The body swallowed the unwinding, so what it returned means nothing.
            raise self.unwind()
        if self._dropped and self.parent:
            self.parent._dropped += self._dropped
        if left := self.replay.unmatched.get(self.path):
            ended = f"{self.path or 'the body'} has ended"
            raise self.abort(diverged(ended, next(iter(left.values()))))

    def abort(self, error: BaseException) -> Unwind:
        """Ends the whole pass with an error that the body must not be able to catch."""
        self.replay.error = self.replay.error or error
        return self.unwind()

    def unwind(self) -> Unwind:
        self.closed = True
        return Unwind()


def diverged(what_happened: str, mutation: str) -> Diverged:
    return Diverged(
        f"{what_happened}, but the recorded mutation {mutation} has not been called. "
        "If that step was renamed, give it its old name with name=; otherwise restore the "
        "call, then run it again"
    )


def current_scope(what: str) -> Scope:
    if not isinstance(place := here(), Scope):
        raise outside_workflow(what)
    return place


def key_text(key: object, what: str) -> str:
    if isinstance(key, bool) or not isinstance(key, Key) or not 0 < len(str(key)) <= MAX_KEY_CHARS:
        raise UsageError(
            "key_invalid",
            f"the key of {what} must be an int, a UUID or a str of 1 to {MAX_KEY_CHARS} "
            f"characters, not {key!r:.80}",
        )
    # Ids are split at some characters, and are typed on command lines.
    return quote(str(key), safe="@+", errors="surrogatepass")
