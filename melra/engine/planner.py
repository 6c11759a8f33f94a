"""Planning: checking a request or a program, and giving it a stream. Nothing executes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import UUID, uuid4, uuid5

from melra.core import commands as cmd
from melra.core.decide.launching import creation_of
from melra.core.events import RunCreated
from melra.core.limits import Launch
from melra.core.values import Assessment, Caller, Origin, Program, Source, Trace
from melra.engine import lazy
from melra.engine.blocking import run_here
from melra.engine.jobs import Commit, Job
from melra.engine.monitors import callers_trace
from melra.engine.prepared import PreparedRequest
from melra.engine.proposals import Proposal
from melra.engine.provenance import sources_of
from melra.engine.repeats import Unfinished, unfinished_tasks
from melra.engine.runtime import Runtime
from melra.errors import Conflict, InvalidDocument, LogDamaged, Problem, Refused
from melra.log.stream import Stream

if TYPE_CHECKING:
    from melra.spec.request import Request

_RUN_ID = re.compile(r"[^\s-]\S{0,199}")
_DEFINITIONS = UUID("6f0c5a0e-3b1d-4a57-9a55-0d5c1e7b2f48")


class NewRun(NamedTuple):
    source: Source
    program: Program
    id: str | None
    launch: Launch | None = None
    trace: Trace | None = None  # taken on its caller's thread


def plan_programs(
    runtime: Runtime, wanted: Sequence[NewRun], *, unattended: bool
) -> Job[list[Stream]]:
    """In shared commits. A known id gives its stream, whatever that holds: the caller compares the
    two. The store must exist.
    """
    root, journal, events = runtime.policies.root_for_new_work(), runtime.journal, []
    for source, program, run_id, launch, trace in wanted:
        check_run_id(run_id)
        origin, name = new_origin(runtime, root, "", None, [source], trace), source.name
        head = origin, name, definition_id_of(name), 1, None, program
        events.append((run_id, RunCreated(*head, unattended=unattended, launch=launch)))
    made: dict[int, Stream] = {}
    if journal.is_shared and all(run.id for run in wanted):
        # To look first would take several round trips to a server, and most ids are new.
        guesses = [_creating(journal.unloaded(i or ""), its, is_a_guess=True) for i, its in events]
        with suppress(LogDamaged):
            yield Commit(tuple(guesses))
        made = {number: each.stream for number, each in enumerate(guesses) if each.records}
    streams = [
        made.get(number) or (journal.stream(run_id) if run_id else journal.new_stream())
        for number, (run_id, _) in enumerate(events)
    ]
    pairs = zip(streams, events, strict=True)
    if new := [_creating(stream, its) for stream, (_, its) in pairs if not stream.state.sequence]:
        yield Commit(tuple(new))
    for stream in streams:
        journal.sync(stream)
    return streams


def _creating(stream: Stream, created: RunCreated, *, is_a_guess: bool = False) -> Proposal:
    def unless_planned(reader: object) -> list[cmd.Command]:
        return [] if stream.state.sequence else creation_of(created)

    # On PostgreSQL news takes a server-wide lock. The queue tells workers when they need it.
    return Proposal(stream, unless_planned, synced=True, is_quiet=True, is_a_guess=is_a_guess)


def assess_request(runtime: Runtime, raw: Any, source: str) -> Assessment:
    request, root = lazy.read_request(raw, source), runtime.policies.root_for_new_work()
    prepared = _vetted(runtime, request, source, root)
    _refuse_misreadings(request, source)
    return prepared.assess(prepared.case())


def plan_task(
    runtime: Runtime, raw: Any, source: str, *, unless_unfinished: bool = False
) -> Stream:
    request = lazy.read_request(raw, source)
    return plan_request(runtime, request, source, unless_unfinished=unless_unfinished)


def plan_request(
    runtime: Runtime,
    request: Request,
    source: str,
    caller: Caller | None = None,
    *,
    unless_unfinished: bool = False,
    synced: bool = True,
) -> Stream:
    """With a `requestKey` that is known, it gives that task, as it now stands.

    Unless it is `synced`, the caller must sync the stream before it tells anyone of the task.
    """
    if request.limit and (caller or runtime.serves):
        from melra.spec.limit import not_for_clients

        raise InvalidDocument(source, [not_for_clients("limit")])
    root = runtime.policies.root_for_new_work()
    prepared = _vetted(runtime, request, source, root)
    runtime.ensure_store()
    if prepared.journal is not (journal := runtime.journal):
        prepared = PreparedRequest.of(runtime, request, root)
    # Each OAuth client has keys of its own.
    key, client = request.request_key, caller.client if caller else None
    digest = journal.keys.digest("task", prepared.stored, root).hex()
    if unless_unfinished and not key and (state := next(unfinished_tasks(runtime, digest), None)):
        raise Unfinished(state)

    key_id = key and id_for_key(runtime, "request key", key, client)
    task_id = (stream := journal.stream(key_id) if key_id else journal.new_stream()).id
    assessment = prepared.assess(prepared.case())
    if stream.state.sequence == 0:
        _refuse_misreadings(request, source)
    sources = sources_of(request.predicates, request)
    commands = (
        cmd.CreateSoloTask(new_origin(runtime, root, digest, caller, sources, callers_trace())),
        cmd.PlanTask(task_id, prepared.brief(), assessment, request=prepared.stored),
        prepared.review(task_id, assessment),
    )
    # A database's server can crash, and lose an unsynced task from under this process.
    creating = Proposal(stream, commands, synced or journal.is_shared)
    run_here(runtime.scheduler, _unless_it_exists(creating))
    if (origin := stream.state.the_origin()).digest != digest:
        is_here = origin.workspace == root
        other = f"task {task_id}, for a different request" if is_here else "another workspace"
        message = f"that requestKey already belongs to {other}. For other work, use a new key"
        raise Conflict("request_key_conflict", message)
    return stream


def id_for_key(runtime: Runtime, purpose: str, *key: str | None) -> str:
    """A key decides its stream's id, so claiming the key is just creating the stream."""
    return str(UUID(bytes=runtime.journal.keys.label(purpose, *key), version=4))


def new_origin(
    runtime: Runtime,
    root: str,
    digest: str,
    caller: Caller | None,
    sources: Iterable[Source],
    trace: Trace | None,
) -> Origin:
    mode, host = runtime.settings.mode, runtime.journal.host
    return Origin(
        str(uuid4()), root, mode, digest, caller, host, tuple(dict.fromkeys(sources)), trace
    )


@lru_cache(maxsize=256)
def definition_id_of(name: str) -> str:
    return str(uuid5(_DEFINITIONS, name))


def check_run_id(run_id: str | None) -> None:
    if run_id is not None and not (
        isinstance(run_id, str)
        and _RUN_ID.fullmatch(run_id)
        and run_id.isprintable()
        and run_id.strip(".")
    ):
        raise Refused(
            "workflow_id_invalid",
            f"{run_id!r:.200} cannot be a run's id; use text of 1 to 200 printable characters, "
            "with no spaces, no dash in front, and not only dots",
        )


def create(runtime: Runtime, stream: Stream, *commands: cmd.Command) -> None:
    try:
        runtime.committer.append(stream, *commands)
    except Conflict as conflict:
        # Somebody planned it first. The caller checks that it is the same thing.
        if conflict.code != "stream_exists":
            raise


def _unless_it_exists(creating: Proposal) -> Job[None]:
    """As `create`, but it shares a commit, and so a sync, with whatever else is at work."""
    try:
        yield Commit((creating,))
    except Conflict as conflict:
        if conflict.code != "stream_exists":
            raise


def _vetted(runtime: Runtime, request: Request, source: str, root: str) -> PreparedRequest:
    prepared = PreparedRequest.of(runtime, request, root)
    if problems := refusals(prepared):
        raise InvalidDocument(source, problems)
    return prepared


def _refuse_misreadings(request: Request, source: str) -> None:
    from melra.spec.misreadings import in_evidence  # A Python run never needs it.

    if problems := [Problem("request_invalid", *each) for each in in_evidence(request)]:
        raise InvalidDocument(source, problems)


def refusals(prepared: PreparedRequest, path: str = "") -> list[Problem]:
    """`path` is that of the request in its document."""
    if (refusal := prepared.refusal()) is None:
        return []
    request = prepared.request
    lists = {
        "requiredEvidence": request.required_evidence,
        "reconciliation": request.reconciliation,
    }
    unverifiable = (
        f"{key}[{index}]"
        for key, predicates in lists.items()
        for index, predicate in enumerate(predicates)
        if lazy.missing_verifier(predicate) == refusal
    )
    where = ".".join(filter(None, (path, next(unverifiable, "operation"))))
    return [Problem(refusal.code, where, refusal.message)]
