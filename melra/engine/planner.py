"""Planning: checking a definition or a request, and giving it a stream. Nothing executes."""

import re
from typing import Any
from uuid import UUID, uuid4, uuid5

from msgspec import json

from melra.core import commands as cmd
from melra.core.events import RunCreated
from melra.core.values import Assessment, Origin, Program, Ruling
from melra.engine.runtime import Runtime
from melra.engine.settings import MODE
from melra.engine.subject import Subject
from melra.engine.witness import Witness
from melra.errors import Conflict, InvalidDocument, Problem, Refused
from melra.evidence.custom import missing_verifier
from melra.evidence.predicates import Predicate
from melra.evidence.redaction import scrub
from melra.log.stream import Stream
from melra.spec.compiler import Compiled, compile_definition
from melra.spec.inputs import Given
from melra.spec.request import Request, read_request

_RUN_ID = re.compile(r"[^\s-]\S{0,199}")
_DEFINITIONS = UUID("6f0c5a0e-3b1d-4a57-9a55-0d5c1e7b2f48")
_BLOCKED = "workflow_policy_blocked"


def check_definition(
    runtime: Runtime, raw: Any, given: Given | None = None
) -> tuple[Compiled | None, list[Problem]]:
    root = runtime.policies.root_for_new_work()

    def vet(part: Request | Predicate, path: str) -> list[Problem]:
        if not isinstance(part, Request):
            if missing := missing_verifier(part):
                return [Problem(missing.code, path, missing.message)]
            denied = Witness.of(runtime, root).denial(part)
            return [Problem(_BLOCKED, path, ": ".join(denied))] if denied else []
        subject = Subject.of(runtime, part, root)
        if problems := _refusals(subject, f"{path}.operation"):
            return problems
        decision = _assess(runtime, subject).decision
        denial = Problem(_BLOCKED, path, f"{decision.reason}: {decision.detail}")
        return [denial] if decision.ruling is Ruling.DENY else []

    return compile_definition(raw, vet, given)


def plan_run(
    runtime: Runtime, raw: Any, source: str, run_id: str | None, given: Given | None = None
) -> Stream:
    """A known `run_id` with the same definition and inputs gives that run, as it now stands."""
    _check_run_id(run_id)
    # Today's policy has no say in finding a run that was planned under an earlier one.
    known = run_id is not None and runtime.journal.stream(run_id).state.sequence > 0
    if known:
        compiled, problems = compile_definition(raw, lambda part, path: [], given or Given())
    else:
        compiled, problems = check_definition(runtime, raw, given or Given())
    if compiled is None:
        raise InvalidDocument(source, problems)

    runtime.ensure_store()
    header = compiled.header
    identity = (header.id, header.version, header.name, header.budget.max_duration_ms)
    inputs, outputs = (
        json.encode(each) if each else None for each in (compiled.inputs, header.outputs)
    )
    # The order of an object's keys is no part of an input's value.
    data = (json.encode(compiled.inputs, order="sorted"), outputs, compiled.terms)
    digest = runtime.journal.keys.digest("run", identity, compiled.plans, data).hex()
    stream = runtime.journal.stream(run_id or str(uuid4()))
    if not known:
        created = RunCreated(
            Origin(str(uuid4()), runtime.policies.root_for_new_work(), MODE, digest),
            scrub(header.name),
            header.id or str(uuid5(_DEFINITIONS, header.name)),
            header.version,
            header.budget.max_duration_ms,
            inputs=inputs,
            outputs=outputs,
        )
        _create(
            runtime,
            stream,
            cmd.CreateRun(created),
            cmd.AddNodes(compiled.plans, compiled.terms),
            cmd.CloseGraph(),
        )
    if stream.state.the_origin().digest != digest:
        raise Conflict(
            "workflow_id_conflict",
            f"{stream.id} is the id of something planned from a different definition, or other "
            "inputs. Choose another --id, or continue that run with `melra workflow resume`",
        )
    return stream


def plan_program(
    runtime: Runtime, name: str, program: Program, run_id: str | None, *, unattended: bool
) -> Stream:
    """A known `run_id` gives its stream, whatever that holds: the caller compares the two."""
    _check_run_id(run_id)
    root = runtime.policies.root_for_new_work()
    runtime.ensure_store()
    stream = runtime.journal.stream(run_id or str(uuid4()))
    if stream.state.sequence == 0:
        origin, definition_id = Origin(str(uuid4()), root, MODE, ""), str(uuid5(_DEFINITIONS, name))
        _create(
            runtime,
            stream,
            cmd.CreateRun(
                RunCreated(origin, name, definition_id, 1, None, program, unattended=unattended)
            ),
        )
    stream.state.refuse_if_pruned()
    return stream


def assess_request(runtime: Runtime, raw: Any, source: str) -> Assessment:
    return _assess(runtime, _read(runtime, raw, source))


def plan_task(runtime: Runtime, raw: Any, source: str) -> Stream:
    """With a `requestKey` that is known, it gives that task, as it now stands."""
    request, root = _read(runtime, raw, source).request, runtime.policies.root_for_new_work()
    runtime.ensure_store()
    subject, keys = Subject.of(runtime, request, root), runtime.journal.keys
    # The key decides the task's id, so claiming it is just creating the stream.
    key = request.request_key
    task_id = str(UUID(bytes=keys.label("request key", key), version=4) if key else uuid4())
    digest = keys.digest("task", subject.stored, root).hex()

    stream, assessment = runtime.journal.stream(task_id), _assess(runtime, subject)
    _create(
        runtime,
        stream,
        cmd.CreateSoloTask(Origin(str(uuid4()), root, MODE, digest)),
        cmd.PlanTask(task_id, subject.brief(), assessment, request=subject.stored),
        cmd.Review(task_id, assessment, subject.policy.approval_ttl_ms),
    )
    if (origin := stream.state.the_origin()).digest != digest:
        other = "a different request" if origin.workspace == root else f"work in {origin.workspace}"
        raise Conflict(
            "request_key_conflict",
            f"that requestKey already belongs to task {task_id}, for {other}. Use a new key",
        )
    return stream


def _check_run_id(run_id: str | None) -> None:
    if run_id is not None and not (
        isinstance(run_id, str) and _RUN_ID.fullmatch(run_id) and run_id.isprintable()
    ):
        raise Refused(
            "workflow_id_invalid",
            f"{run_id!r:.200} cannot be a run's id; use 1 to 200 printable characters, with no "
            "spaces and no dash in front",
        )


def _create(runtime: Runtime, stream: Stream, *commands: cmd.Command) -> None:
    try:
        runtime.committer.append(stream, *commands)
    except Conflict as conflict:
        # Somebody planned it first. The caller checks that it is the same thing.
        if conflict.code != "stream_exists":
            raise


def _read(runtime: Runtime, raw: Any, source: str) -> Subject:
    subject = Subject.of(runtime, read_request(raw, source), runtime.policies.root_for_new_work())
    if problems := _refusals(subject, "operation"):
        raise InvalidDocument(source, problems)
    return subject


def _refusals(subject: Subject, path: str) -> list[Problem]:
    refusal = subject.refusal()
    return [Problem(refusal.code, path, refusal.message)] if refusal else []


def _assess(runtime: Runtime, subject: Subject) -> Assessment:
    case = subject.case()
    with runtime.journal.read() as reader:
        return subject.assess(case, reader)
