"""Planning a definition. It stands apart so that a Python run never loads the compiler."""

from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from typing import Any

from msgspec import json
from msgspec.structs import replace

from melra.core import commands as cmd
from melra.core.decide.launching import creation_of
from melra.core.events import RunCreated
from melra.core.limits import Launch, demands_of
from melra.core.state import State
from melra.core.values import Caller, Ruling, Source
from melra.engine import provenance
from melra.engine.blocking import run_here
from melra.engine.checker import EvidenceChecker
from melra.engine.planner import (
    check_run_id,
    create,
    definition_id_of,
    new_origin,
    refusals,
)
from melra.engine.prepared import PreparedRequest, decide
from melra.engine.repeats import Unfinished, unfinished_runs
from melra.engine.runtime import Runtime
from melra.errors import Conflict, InvalidDocument, Problem
from melra.evidence.custom import missing_verifier
from melra.evidence.predicates import FilePredicate, Predicate
from melra.evidence.redaction import scrub
from melra.log.stream import Stream
from melra.spec.compiler import Compiled, compile_definition
from melra.spec.inputs import Given
from melra.spec.request import Request

_BLOCKED = "workflow_policy_blocked"


@dataclass
class Needs:
    """What a definition's parts ask of whoever drives it."""

    is_local: bool = False
    sources: list[Source] = field(default_factory=list)


def check_definition(
    runtime: Runtime,
    raw: Any,
    given: Given | None = None,
    needs: Needs | None = None,
    caller: Caller | None = None,
) -> tuple[Compiled | None, list[Problem]]:
    """Compiles it, vets each part against the policy, and notes what they need in `needs`."""
    needs = needs or Needs()
    root = runtime.policies.root_for_new_work()

    # All of it is judged by one reading of the policy. Each request is judged again in its turn.
    policy = runtime.policies.last_read()
    checker_for = cache(partial(EvidenceChecker.of, runtime, root, policy=policy))
    decision_on = lru_cache(maxsize=256)(partial(decide, runtime.journal, policy))
    steps: set[str | None] = {None}  # whose sources have been noted

    def vet(part: Request | Predicate, path: str) -> list[Problem]:
        if not isinstance(part, Request):
            if missing := missing_verifier(part):
                return [Problem(missing.code, path, missing.message)]
            needs.is_local |= isinstance(part, FilePredicate)
            needs.sources += provenance.sources_of([part])
            denied = checker_for().denial(part)
            return [Problem(_BLOCKED, path, ": ".join(denied))] if denied else []
        prepared = PreparedRequest.under(checker_for(str(part.actor.principal)), runtime, part)
        needs.is_local |= prepared.is_local
        step = getattr(part.operation, "function", None)
        if (predicates := part.predicates) or step not in steps:
            steps.add(step)
            needs.sources += provenance.sources_of(predicates, part)
        if problems := refusals(prepared, path):
            return problems
        if (decision := decision_on(prepared.case())).ruling is not Ruling.DENY:
            return []
        return [Problem(_BLOCKED, path, f"{decision.reason}: {scrub(str(decision.detail))}")]

    return compile_definition(raw, vet, given, is_a_clients=runtime.serves or caller is not None)


def plan_run(
    runtime: Runtime,
    raw: Any,
    source: str,
    run_id: str | None,
    given: Given | None = None,
    caller: Caller | None = None,
    *,
    unless_unfinished: bool = False,
    launch: Launch | None = None,
) -> Stream:
    """A known `run_id` with the same definition and inputs gives that run, as it now stands."""
    check_run_id(run_id)
    # Today's policy and checks have no say in finding a run that was planned before them.
    known = run_id is not None and runtime.journal.stream(run_id).state.sequence > 0
    needs, root = Needs(), runtime.policies.root_for_new_work()
    if known:
        compiled, problems = compile_definition(
            raw, lambda part, path: [], given or Given(), is_new=False
        )
    else:
        compiled, problems = check_definition(runtime, raw, given or Given(), needs, caller)
    if compiled is None:
        raise InvalidDocument(source, problems)

    runtime.ensure_store()
    header = compiled.header
    identity = (header.id, header.version, header.name, header.budget.max_duration_ms)
    inputs, outputs = (
        json.encode(each) if each else None for each in (compiled.inputs, header.outputs)
    )
    # The order of an object's keys is no part of an input's value.
    data: tuple[object, ...] = (
        json.encode(compiled.inputs, order="sorted"),
        outputs,
        compiled.terms,
    )
    if uses := [each.use(0) for each in compiled.own_limits]:
        data += (uses,)
        launch = launch or Launch()  # A schedule's has a demand of its own.
        launch = replace(launch, demands=(*launch.demands, *demands_of(uses)))
    if compiled.secrets:
        data += (compiled.secrets,)
    digest = runtime.journal.keys.digest("run", identity, compiled.plans, data).hex()
    if unless_unfinished:
        for state in unfinished_runs(runtime, lambda created: created.origin.digest == digest):
            if state.workspace == root:
                raise Unfinished(state)
    stream = runtime.journal.stream(run_id) if run_id else runtime.journal.new_stream()
    if not known:
        if compiled.limits:
            declared = [each.terms(runtime.journal.now()) for each in compiled.limits]
            run_here(runtime.scheduler, runtime.granter.declare(declared))
        created = RunCreated(
            new_origin(runtime, root, digest, caller, needs.sources),
            scrub(header.name),
            header.id or definition_id_of(header.name),
            header.version,
            header.budget.max_duration_ms,
            inputs=inputs,
            outputs=outputs,
            unattended=launch is not None and launch.is_queued,
            is_local=needs.is_local,
            launch=launch,
            secrets=compiled.secrets,
        )
        create(
            runtime,
            stream,
            *creation_of(created),
            cmd.AddNodes(compiled.plans, compiled.terms),
            cmd.CloseGraph(),
        )
    runtime.journal.sync(stream)
    _refuse_unless_the_same(runtime, stream.state, digest, root)
    return stream


def _refuse_unless_the_same(runtime: Runtime, state: State, digest: str, root: str) -> None:
    if state.the_origin().digest != digest:
        remedy = "Choose another --id"
        if state.run and not state.run.has_ended:
            remedy += ", or continue that run with `melra workflow resume`"
        message = f"{state.id} is the id of something planned from a different definition"
        raise Conflict("workflow_id_conflict", f"{message}, or other inputs. {remedy}")
    if runtime.serves:
        return  # A server shows a client only what is its own, and names no other folder.
    # The hosts of a shared store need not agree on a folder that the run never touches.
    if state.workspace != root and (state.is_local or not runtime.settings.is_store_chosen):
        raise provenance.begun_in_other_folder(state, root)
    try:
        provenance.refuse_other_code(runtime, state)
    except provenance.OtherCode as other:
        raise other.as_conflict() from None
