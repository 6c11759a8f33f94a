"""Checking the code that is loaded against the runs that have not ended. It writes nothing."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import StrEnum
from functools import partial
from pathlib import Path
from types import ModuleType

from msgspec.structs import replace

from melra.api.lookup import has_run, no_such_run
from melra.api.releases import Release
from melra.core.machines.run import ENDED, RunStatus
from melra.core.state import State
from melra.core.values import Source
from melra.effects.python.declaration import Declared
from melra.effects.python.functions import WORKFLOWS
from melra.engine.options import Options
from melra.engine.provenance import OtherCode
from melra.engine.runtime import Runtime
from melra.engine.secrets import Secrets
from melra.errors import LogDamaged, UsageError
from melra.log.home import HOST_FILE
from melra.log.store import EVERY_ROW, StreamRow, Window
from melra.log.stream import Stream
from melra.pipeline import namesakes, programs, references
from melra.pipeline.callables import Workflow
from melra.pipeline.decorators import declaration_of
from melra.pipeline.rehearsal import rehearse
from melra.shown import Json, present

_MOVE_WHY = (
    "at the deploy, if that is the same project; until then no worker of this code takes them"
)


class Outcome(StrEnum):
    FAILED = "failed"
    UNCHECKED = "unchecked"
    SKIPPED = "skipped"
    PASSED = "passed"


def rehearse_runs(
    runtime: Runtime, apps: Sequence[ModuleType], run_ids: Sequence[str], name: str | None
) -> Json:
    """With no `run_ids`, all that have not ended. One run is in memory at a time."""
    if runtime.journal.is_shared and not (runtime.settings.home / HOST_FILE).exists():
        runtime.journal.host = "nobody yet"  # To ask would make this home a host.
    rehearsal = _Rehearsal(runtime, apps, name, tells_of_skips=bool(run_ids))
    for row in _named_rows(runtime, run_ids) if run_ids else _unfinished_rows(runtime):
        rehearsal.visit(row)
    rehearsal.settle_strangers()
    return rehearsal.report()


def _named_rows(runtime: Runtime, run_ids: Sequence[str]) -> list[StreamRow]:
    if unknown := [each for each in run_ids if not has_run(runtime, each)]:
        raise no_such_run(unknown[0])
    with runtime.journal.read() as reader:
        return [*filter(None, map(reader.stream, dict.fromkeys(run_ids)))]


def _unfinished_rows(runtime: Runtime) -> list[StreamRow]:
    """In one look, or a run that went from one status to another could be missed."""
    statuses = [each for each in RunStatus if each not in ENDED]
    with runtime.journal.read() as reader:
        rows = {row.id: row for each in statuses for row in reader.runs(Window(EVERY_ROW, each))}
    return sorted(rows.values(), key=lambda row: row.updated_at)


class _Rehearsal:
    def __init__(
        self,
        runtime: Runtime,
        apps: Sequence[ModuleType],
        name: str | None,
        *,
        tells_of_skips: bool,
    ) -> None:
        self._runtime, self._apps, self._name = runtime, apps, name
        self._release, self._tells_of_skips = Release(apps), tells_of_skips
        self._counts, self._other_apps = Counter[Outcome](), Counter[str]()
        self._found: list[Json] = []
        self._strangers: list[tuple[StreamRow, Source]] = []
        self._moves: dict[str, None] = {}

    def visit(self, row: StreamRow) -> None:
        journal = self._runtime.journal
        try:
            with journal.read() as reader:
                if not (self._tells_of_skips or journal.run_created(reader, row)[0].program):
                    return
            stream = journal.stream(row.id)
        except LogDamaged as damage:
            self._note(row.id, row.status, None, Outcome.UNCHECKED, damage.message, damage.code)
            return
        if (run := stream.state.run) is None or self._name not in (None, run.created.name):
            return
        if run.has_ended or not run.is_program:
            why = "it has ended" if run.has_ended else "it is a definition's, and has no body"
            verdict: tuple[Outcome, str, str | None] = Outcome.SKIPPED, why, None
        elif (checked := self._check(stream)) is None:
            reference = run.launch.reference if run.launch and run.is_unbound else None
            source = stream.state.sources[0]
            self._strangers.append((row, replace(source, path=reference or source.path)))
            return
        else:
            verdict = checked
        self._note(row.id, run.status, run.created.name, *verdict)

    def settle_strangers(self) -> None:
        """A later run may have shown that their file is this app's after all."""
        strangers, self._strangers = self._strangers, []
        for row, source in strangers:
            if self._release.has_taken(source):
                self.visit(row)
            else:
                self._other_apps[source.path] += 1
                why = f"it is another app's: {source.path}"
                self._note(row.id, row.status, source.name, Outcome.SKIPPED, why, None)

    def report(self) -> Json:
        order = list(Outcome)
        return {
            **{outcome.value: self._counts[outcome] for outcome in Outcome},
            "workflows": sorted(self._found, key=lambda each: order.index(each["outcome"])),
            "otherApps": [{"source": s, "runs": n} for s, n in self._other_apps.most_common()],
            "next": [{"command": each, "why": _MOVE_WHY} for each in self._moves],
        }

    def _note(
        self,
        run_id: str,
        status: str,
        name: str | None,
        outcome: Outcome,
        why: str,
        code: str | None,
    ) -> None:
        self._counts[outcome] += 1
        if outcome is not Outcome.PASSED and (
            outcome is not Outcome.SKIPPED or self._tells_of_skips
        ):
            facts = present(id=run_id, name=name, status=str(status), outcome=outcome.value)
            self._found.append(facts | present(code=code, reason=why))

    def _check(self, stream: Stream) -> tuple[Outcome, str, str | None] | None:
        """None if it seems to be another app's."""
        state, run = stream.state, stream.state.the_run()
        reference = run.launch.reference if run.launch and run.is_unbound else None
        try:
            found = _by_reference(reference) if reference else self._by_source(state)
        except UsageError as lost:
            return Outcome.FAILED, lost.message, lost.code
        if found is None:
            return None
        try:
            workflow = self._callable(found)
        except UsageError as unfit:
            return Outcome.UNCHECKED, f"could not be checked: {unfit.message}", unfit.code
        job = partial(rehearse, self._runtime, stream, workflow)
        fault, unreached = self._runtime.wait_for(job, Options())
        if fault:
            return Outcome.FAILED, Secrets(state).for_run()(fault.message), fault.code
        if unreached:
            why = f"could not be checked beyond a call that has yet to be made: {unreached} was "
            return Outcome.UNCHECKED, f"{why}recorded, and not reached", "unreached"
        return Outcome.PASSED, "", None

    def _by_source(self, state: State) -> Declared | None:
        recorded = state.sources[0]
        loaded = WORKFLOWS.by_file(recorded.name)
        if file := programs.own_file(self._runtime, state, loaded):
            self._release.take(recorded)
            return loaded[file]
        if not self._release.has(state):
            return None
        self._release.take(recorded)
        if not loaded:
            raise UsageError(
                "code_not_loaded",
                f"this code has no workflow named {recorded.name!r}, as {recorded.path} had. Keep "
                f"it until its runs have ended; if it was renamed, give it name={recorded.name!r}",
            )
        namesake = next((f for f in loaded if Path(f).name == Path(recorded.path).name), None)
        workflow = WORKFLOWS.find(recorded.name, namesake)
        advice = OtherCode(state, recorded, workflow.source).advice
        self._moves[advice[advice.index("melra workflow move") :]] = None
        return workflow

    def _callable(self, workflow: Declared) -> Declared:
        """A method is replayed on its class's instance, if the app has just one at its top."""
        if workflow.needs_self and len(bound := [*self._bound(workflow)]) == 1:
            return bound[0]
        workflow.refuse_unless_callable_by_name()
        namesakes.refuse_if_one_of_several(workflow)
        return workflow

    def _bound(self, method: Declared) -> Iterator[Declared]:
        modules = [*self._apps, *filter(None, [sys.modules.get(method.module)])]
        members = {id(each): each for module in modules for each in vars(module).values()}
        for instance in members.values():
            for kind in type(instance).__mro__:
                for member in vars(kind).values():
                    if isinstance(member, Workflow) and member._declared is method:
                        yield declaration_of(member.__get__(instance, kind))


def _by_reference(reference: str) -> Declared | None:
    """A name in a module that is loaded is this app's to have."""
    try:
        return references.find(reference)
    except UsageError:
        app = reference.partition(":")[0]
        files = (f"/{each.source}" for each in WORKFLOWS.all())
        if app in sys.modules or any(file.endswith(f"/{app.removeprefix('./')}") for file in files):
            raise
        return None
