"""Declaring a tool, and what one call of it is given."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, TypeVar

from melra.api.caller_scope import CallerScope
from melra.api.lookup import open_run, open_task
from melra.api.read_only import ReadOnlyViews
from melra.engine.options import Options
from melra.engine.runtime import Runtime
from melra.errors import InvalidDocument
from melra.log.store import TaskRow
from melra.log.stream import Stream
from melra.server.recent import Borrowed
from melra.shown import Json
from melra.spec.source import as_json
from melra.spec.validation import validate

Answer = TypeVar("Answer", bound=Callable[..., Json])


class Reach(Enum):
    """How far a tool's work goes. Clients use it to decide when to ask a person."""

    LOOKS = auto()
    READS_THE_WORLD = auto()
    RECORDS = auto()  # in the log, and no more
    STOPS = auto()
    CHANGES_THE_WORLD = auto()

    @property
    def executes(self) -> bool:
        return self in (Reach.READS_THE_WORLD, Reach.CHANGES_THE_WORLD)

    @property
    def may_take_long(self) -> bool:
        return self.executes or self is Reach.STOPS


@dataclass
class Call:
    tool: str
    caller_scope: CallerScope
    read_only: ReadOnlyViews
    streams: Borrowed
    tools_offered: Sequence[str]
    protocol_version: str
    calls_so_far: Callable[[], int]  # that the server has admitted, from anyone
    options: Options = field(default_factory=Options)
    was_withdrawn: bool = False

    @property
    def runtime(self) -> Runtime:
        return self.caller_scope.runtime

    def open_run(self, run_id: str) -> Stream:
        return open_run(self.runtime, self.caller_scope.run_row(run_id).id, self.streams.borrow)

    def open_task(self, row: TaskRow) -> Stream:
        stream = self.streams.borrow(row.stream)
        # If it has been pruned or damaged, the longer way says which.
        return stream if row.id in stream.state.tasks else open_task(self.runtime, row.id)

    def stop(self) -> None:
        """As the first Ctrl-C does: reads stop now, and a change has a moment to end."""
        if not self.options.interruption.requested:
            self.options.interruption.request()

    def withdraw(self) -> None:
        """Its caller no longer wants it."""
        self.was_withdrawn = True
        self.stop()


@dataclass(frozen=True)
class Tool:
    name: str
    title: str
    description: str
    reach: Reach
    is_idempotent: bool
    shape: Any  # the document that its arguments make
    answer: Callable[[Call, Any], Json]
    # The shapes of arguments that the tool takes as plain objects, and checks for itself.
    checks_itself: Mapping[str, Any]

    def __call__(self, call: Call, arguments: Mapping[str, Any]) -> Json:
        given, problems = validate(self.shape, as_json(arguments, self.name), "request_invalid")
        if problems:
            raise InvalidDocument(self.name, problems)
        answer = self.answer(call, given)
        call.streams.give_back()  # After an error, the next call starts from the log.
        return answer


class Toolbox(dict[str, Tool]):
    def add(
        self,
        title: str,
        reach: Reach,
        *,
        idempotent: bool = False,
        checks_itself: Mapping[str, Any] = {},
    ) -> Callable[[Answer], Answer]:
        """The function's name, docstring and second parameter are what a model reads."""

        def declare(answer: Answer) -> Answer:
            _, given = inspect.signature(answer).parameters.values()
            name, description = answer.__name__, " ".join((answer.__doc__ or "").split())
            repeats = idempotent or reach in (Reach.LOOKS, Reach.STOPS)
            self[name] = Tool(
                name, title, description, reach, repeats, given.annotation, answer, checks_itself
            )
            return answer

        return declare
