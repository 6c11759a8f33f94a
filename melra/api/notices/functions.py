"""`@melra.on`, and which runs such a function hears of."""

import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from melra import notices
from melra.api.notices.subscribers import DECLARED, Notice, declare, statuses_named
from melra.api.snapshots import snapshot_of
from melra.core.machines.run import RunStatus
from melra.core.state import State
from melra.core.values import Source, is_text
from melra.effects.python.declaration import Duration, invalid, milliseconds
from melra.effects.python.functions import WORKFLOWS
from melra.engine.provenance import located
from melra.engine.runtime import Runtime
from melra.functions import Function, file_of, is_generator, layers
from melra.pipeline.callables import Durable
from melra.pipeline.programs import own_file

F = TypeVar("F", bound=Callable[..., Any])


def on(
    *statuses: str,
    tasks: bool = False,
    all_projects: bool = False,
    timeout: Duration = 60,
    name: str | None = None,
) -> Callable[[F], F]:
    """Has a worker call a function, at least once, whenever a run comes to one of these statuses.

    It is given the `Run` as it was then, and the `Notice` too if it takes a second argument. With
    `tasks` it also hears of tasks that have no run and need a person, and is given None for that.
    If it raises, or takes longer than `timeout`, it is called again later.
    """
    if not statuses or callable(statuses[0]):
        raise invalid("say which statuses, as in @melra.on('failed', 'recovery_required')")
    wanted = statuses_named(statuses, "@melra.on")
    if not (timeout_ms := milliseconds(timeout, "the timeout of @melra.on")):
        raise invalid("the timeout of @melra.on must be more than 0")
    if name is not None and not (is_text(name) and name):
        raise invalid(f"the name in @melra.on must be text, not {name!r:.80}")

    def mark(function: F) -> F:
        own_name, file = name or _name_of(function, wanted), file_of(function)
        takes_notice = _takes_notice(function, own_name, needs_it=tasks)
        full_name = f"{own_name} of {file}"
        known = DECLARED.get(full_name)
        is_stacked = isinstance(known, _Function) and known.function is function
        both = statuses_named({*wanted, *known.statuses}, "") if known and is_stacked else wanted
        terms = (full_name, both, timeout_ms / 1000, tasks, all_projects)
        declare(_Function(*terms, function, takes_notice, own_name, file))
        return function

    return mark


@dataclass(eq=False)
class _Function:
    name: str
    statuses: tuple[RunStatus, ...]
    timeout_seconds: float
    hears_of_tasks: bool
    hears_of_all_projects: bool
    function: Function
    takes_notice: bool
    own_name: str
    file: str
    _passed_over: set[str] = field(default_factory=set)

    def identity(self, runtime: Runtime) -> object:
        # In the default home, a second checkout of a project is not a release of the first.
        place = _place_in_project(self.file) if runtime.settings.is_store_chosen else ""
        return place or self.file, self.own_name

    def tell(self, runtime: Runtime, state: State, notice: Notice) -> object:
        if state.run is None:
            return self._call(runtime, None, notice) if self.hears_of_tasks else None
        if self.hears_of_all_projects or not _is_another_projects(runtime, state, self.file):
            return self._call(runtime, snapshot_of(runtime, state), notice)
        if WORKFLOWS.by_file(name := state.sources[0].name) and name not in self._passed_over:
            self._passed_over.add(name)  # It may well be an earlier release's.
            notices.warn(
                f"{self.name} is not told of runs such as {state.id}, whose {name} is in "
                f"{state.sources[0].path}. If that is the same project, name it in a "
                "pyproject.toml, or give @melra.on all_projects=True"
            )
        return None

    def _call(self, runtime: Runtime, run: object, notice: Notice) -> object:
        function = runtime.stand_in(self.function, None) if runtime.stand_in else self.function
        return function(run, notice) if self.takes_notice else function(run)


def _is_another_projects(runtime: Runtime, state: State, file: str) -> bool:
    """Any worker may drive a definition, so that is no project's. Nor is code yet to be found."""
    if not (run := state.the_run()).is_program or run.is_unbound:
        return False
    recorded = state.sources[0]
    namesakes = WORKFLOWS.by_file(recorded.name)
    if own_file(runtime, state, namesakes):
        return False
    if recorded.project and (place := _place_in_project(file)):
        return place.partition(":")[0] != recorded.project.partition(":")[0]
    folder = Path(os.path.realpath(file)).parent
    return bool(namesakes) or folder not in Path(os.path.realpath(recorded.path)).parents


def _place_in_project(file: str) -> str:
    return located(Source("step", "", ""), file).project


def _name_of(function: object, statuses: tuple[RunStatus, ...]) -> str:
    written = layers(function)[-1] if callable(function) else function
    name: str = getattr(written, "__qualname__", type(written).__qualname__)
    # Or one would replace another, in silence.
    return f"{name} on {', '.join(statuses)}" if name.endswith(("<lambda>", "_")) else name


def _takes_notice(function: object, name: str, *, needs_it: bool) -> bool:
    if not callable(function) or is_generator(function) or isinstance(function, Durable):
        raise invalid(
            f"@melra.on goes above an ordinary function, plain or async, and {name} is not one. "
            "To do something durable, have that function enqueue a workflow"
        )
    signature = inspect.signature(function)
    if _can_take(signature, 1) and not needs_it:
        return "notice" in [*signature.parameters][1:2]
    if _can_take(signature, 2):
        return True
    forms = f"{name}(run, notice)" if needs_it else f"{name}(run) or {name}(run, notice)"
    why = ", since a task has no run" if needs_it else ""
    raise invalid(f"for @melra.on, write it as {forms}{why}")


def _can_take(signature: inspect.Signature, arguments: int) -> bool:
    try:
        signature.bind(*[None] * arguments)
    except TypeError:
        return False
    return True
