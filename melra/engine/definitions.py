"""Planning a definition. It stands apart so that a Python run never loads the compiler."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from dataclasses import replace as replace_fields
from functools import cache, lru_cache, partial
from typing import Any

from msgspec import json
from msgspec.structs import replace

from melra.core import commands as cmd
from melra.core.decide.launching import creation_of
from melra.core.events import RunCreated
from melra.core.limits import Launch, demands_of
from melra.core.state import State
from melra.core.step import step
from melra.core.values import Caller, Decision, Ruling, Source
from melra.engine import provenance
from melra.engine.blocking import run_here
from melra.engine.checker import EvidenceChecker
from melra.engine.monitors import callers_trace
from melra.engine.needs import NOT_FOR_CLIENTS, NOT_FROM_A_FILE, NotAllowed, Weighing, encode_needs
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
from melra.evidence.predicates import CommandSucceeds, FilePredicate, Predicate
from melra.evidence.redaction import scrub
from melra.log.stream import Stream
from melra.policy.decision import LOCAL_PRINCIPAL, Case
from melra.policy.needs import Needs, widened
from melra.spec.compiler import Compiled, compile_definition
from melra.spec.definition import Definition
from melra.spec.inputs import Given
from melra.spec.plans import identity_of
from melra.spec.request import Request

_BLOCKED = "workflow_policy_blocked"


@dataclass
class Findings:
    """What a definition asks of whoever drives it."""

    is_local: bool = False
    sources: list[Source] = field(default_factory=list)
    needs: Needs | None = None  # those that the policy does not meet


@dataclass(frozen=True)
class Draft:
    """A run that has been checked, and is not yet stored."""

    source: str
    compiled: Compiled
    findings: Findings
    root: str
    run_id: str | None
    is_known: bool
    caller: Caller | None


def check_definition(
    runtime: Runtime,
    raw: Any,
    given: Given | None = None,
    findings: Findings | None = None,
    caller: Caller | None = None,
    *,
    is_a_file: bool = True,
    beside: str | None = None,
) -> tuple[Compiled | None, list[Problem]]:
    """Compiles it, and vets each part against the policy as its `needs` would widen that.

    Their paths are from `beside`, if that is given, and not from the workspace.
    """
    found = findings or Findings()
    root, is_a_clients = runtime.policies.root_for_new_work(), runtime.serves or caller is not None

    # All of it is judged by one reading of the policy. Each request is judged again in its turn.
    policy = runtime.policies.last_read()
    steps: set[str | None] = {None}  # whose sources have been noted

    def weigh_needs(header: Definition) -> list[Problem]:
        nonlocal policy
        if (needs := header.needs) is None:
            return []
        ban = NOT_FOR_CLIENTS if is_a_clients else None if is_a_file else NOT_FROM_A_FILE
        weighing = Weighing(runtime.policies, policy, beside or root, ban)
        found.needs = weighing.unmet(needs, must_exist=given is not None)
        # A command that is refused here need not be denied again at each use.
        policy = widened(policy, replace_fields(found.needs or Needs(), commands=needs.commands))
        return weighing.problems

    @cache
    def checker_for(principal: str = LOCAL_PRINCIPAL) -> EvidenceChecker:
        return EvidenceChecker.of(runtime, root, principal, policy)

    @lru_cache(maxsize=256)
    def decision_on(case: Case) -> Decision:
        return decide(runtime.journal, policy, case)

    def vet(part: Request | Predicate, path: str) -> list[Problem]:
        if not isinstance(part, Request):
            if missing := missing_verifier(part):
                return [Problem(missing.code, path, missing.message)]
            found.is_local |= isinstance(part, FilePredicate | CommandSucceeds)
            found.sources += provenance.sources_of([part])
            denied = checker_for().denial_at_a_node(part)
            return [Problem(_BLOCKED, path, ": ".join(denied))] if denied else []
        prepared = PreparedRequest.under(checker_for(str(part.actor.principal)), runtime, part)
        found.is_local |= prepared.is_local
        function = getattr(part.operation, "function", None)
        if (predicates := part.predicates) or function not in steps:
            steps.add(function)
            found.sources += provenance.sources_of(predicates, part)
        if problems := refusals(prepared, path):
            return problems
        if (decision := decision_on(prepared.case())).ruling is not Ruling.DENY:
            return []
        return [Problem(_BLOCKED, path, f"{decision.reason}: {scrub(str(decision.detail))}")]

    return compile_definition(raw, vet, given, is_a_clients=is_a_clients, on_header=weigh_needs)


def plan_run(
    runtime: Runtime,
    raw: Any,
    source: str,
    run_id: str | None,
    given: Given | None = None,
    caller: Caller | None = None,
) -> Stream:
    """For a definition that is not in a file, and so may not widen the policy."""
    draft = draft_run(runtime, raw, source, run_id, given, caller, is_a_file=False)
    return store_run(runtime, draft)


def draft_run(
    runtime: Runtime,
    raw: Any,
    source: str,
    run_id: str | None,
    given: Given | None = None,
    caller: Caller | None = None,
    *,
    is_a_file: bool = True,
    beside: str | None = None,
) -> Draft:
    """It stores nothing, and makes no home."""
    check_run_id(run_id)
    # Today's policy and checks have no say in finding a run that was planned before them.
    known = run_id is not None and runtime.journal.stream(run_id).state.sequence > 0
    found, root, given = Findings(), runtime.policies.root_for_new_work(), given or Given()
    if known:
        compiled, problems = compile_definition(raw, lambda part, path: [], given, is_new=False)
    else:
        compiled, problems = check_definition(
            runtime, raw, given, found, caller, is_a_file=is_a_file, beside=beside
        )
    if compiled is None:
        raise InvalidDocument(source, problems)
    return Draft(source, compiled, found, root, run_id, known, caller)


def store_run(
    runtime: Runtime, draft: Draft, launch: Launch | None = None, *, allow_needs: bool = False
) -> Stream:
    """A known id with the same definition and inputs gives that run, as it now stands."""
    if draft.findings.needs and not allow_needs:
        raise NotAllowed(draft.source, draft.findings.needs)
    runtime.ensure_store()
    journal, digest = runtime.journal, _digest(runtime, draft)
    stream = journal.stream(draft.run_id) if draft.run_id else journal.new_stream()
    if not draft.is_known:
        if limits := draft.compiled.limits:
            declared = [each.terms(journal.now()) for each in limits]
            run_here(runtime.scheduler, runtime.granter.declare(declared))
        create(runtime, stream, *_creation(runtime, draft, digest, launch))
    journal.sync(stream)
    _refuse_unless_the_same(runtime, stream.state, digest, draft.root)
    return stream


def imagine_run(runtime: Runtime, draft: Draft, run_id: str) -> State:
    """The state that it would have if it were stored under that id."""
    if draft.is_known:
        state = runtime.journal.stream(run_id).state
        _refuse_unless_the_same(runtime, state, _digest(runtime, draft), draft.root)
        return state
    step(state := State(run_id), _creation(runtime, draft, "", None), runtime.journal.now())
    return state


def refuse_if_unfinished(runtime: Runtime, draft: Draft) -> None:
    digest = cache(partial(_digest, runtime, draft))
    for state in unfinished_runs(runtime, lambda created: created.origin.digest == digest()):
        if state.workspace == draft.root:
            raise Unfinished(state)


def _digest(runtime: Runtime, draft: Draft) -> str:
    compiled, header = draft.compiled, draft.compiled.header
    identity = (header.id, header.version, header.name, header.budget.max_duration_ms)
    # The order of an object's keys is no part of an input's value.
    inputs = json.encode(compiled.inputs, order="sorted")
    data: tuple[object, ...] = (inputs, _encoded(header.outputs), compiled.terms)
    if uses := [each.use(0) for each in compiled.own_limits]:
        data += (uses,)
    if compiled.secrets:
        data += (compiled.secrets,)
    plans = [*map(identity_of, compiled.plans)]
    return runtime.journal.keys.digest("run", identity, plans, data).hex()


def _creation(
    runtime: Runtime, draft: Draft, digest: str, launch: Launch | None
) -> list[cmd.Command]:
    compiled, header, found = draft.compiled, draft.compiled.header, draft.findings
    if uses := [each.use(0) for each in compiled.own_limits]:
        launch = launch or Launch()  # A schedule's has a demand of its own.
        launch = replace(launch, demands=(*launch.demands, *demands_of(uses)))
    created = RunCreated(
        new_origin(runtime, draft.root, digest, draft.caller, found.sources, callers_trace()),
        scrub(header.name),
        header.id or definition_id_of(header.name),
        header.version,
        header.budget.max_duration_ms,
        inputs=_encoded(compiled.inputs),
        outputs=_encoded(header.outputs),
        unattended=launch is not None and launch.is_queued,
        is_local=found.is_local,
        launch=launch,
        needs=encode_needs(found.needs) if found.needs else None,
        secrets=compiled.secrets,
    )
    return [*creation_of(created), cmd.AddNodes(compiled.plans, compiled.terms), cmd.CloseGraph()]


def _encoded(values: Mapping[str, Any] | None) -> bytes | None:
    return json.encode(values) if values else None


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
