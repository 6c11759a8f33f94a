"""A request made ready to act on: its adapter, its workspace, and the policy in force."""

from contextlib import suppress
from functools import lru_cache, partial
from itertools import repeat
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec import Struct
from msgspec.structs import replace

from melra.core.commands import Review
from melra.core.limits import LimitUse
from melra.core.values import (
    Assessment,
    Brief,
    Caller,
    Classification,
    Decision,
    Effect,
    Fault,
    Mode,
)
from melra.effects.adapter import Adapter, Classified
from melra.effects.python.adapter import PythonAdapter, PythonOperation, classified
from melra.effects.python.context import Kind
from melra.effects.python.declaration import MAX_SECONDS, DeclaredStep
from melra.effects.python.limits import uses_of
from melra.engine import lazy
from melra.engine.checker import EvidenceChecker
from melra.engine.runtime import Runtime
from melra.errors import UsageError
from melra.evidence.redaction import scrub
from melra.log.journal import Journal
from melra.log.projections import grant_label, spent_since
from melra.log.sealing import Keys
from melra.log.store import Reader
from melra.policy.decision import LOCAL_PRINCIPAL, Case, decision_on
from melra.policy.grants import DAY_MS, Usage
from melra.policy.model import Policy
from melra.spec.stored import is_template
from melra.workspace import Workspace

if TYPE_CHECKING:
    from melra.effects.python.callee import Callee
    from melra.engine.owner import Owner
    from melra.spec.request import Request

_NO_USAGE = Usage()
_MAX_BACKOFF_MS = 60_000
_MOST_DECISIONS = 4096


class PreparedRequest(Struct, frozen=True):
    request: "Request"
    stored: bytes
    adapter: Adapter[Any]
    checker: EvidenceChecker
    journal: Journal
    is_for_client: bool = False
    called: "Callee | None" = None  # a body's step, which nothing can refuse or obstruct
    limits_declared_at: int = 0

    @classmethod
    def of(
        cls,
        runtime: Runtime,
        request: "Request | bytes",
        root: str,
        caller: Caller | None = None,
        policy: Policy | None = None,
    ) -> "PreparedRequest":
        stored = request if isinstance(request, bytes) else lazy.encode_request(request)
        request = lazy.decode_request(request) if isinstance(request, bytes) else request
        checker = EvidenceChecker.of(runtime, root, str(request.actor.principal), policy)
        return cls.under(checker, runtime, request, stored, caller)

    @classmethod
    def under(
        cls,
        checker: EvidenceChecker,
        runtime: Runtime,
        request: "Request",
        stored: bytes = b"",
        caller: Caller | None = None,
    ) -> "PreparedRequest":
        """Without `stored` it can be refused and classified, but not assessed."""
        adapter = runtime.adapters[request.operation.kind].for_one_operation()
        is_for_client = runtime.serves or caller is not None
        return cls(request, stored, adapter, checker, runtime.journal, is_for_client)

    @classmethod
    def at_node(cls, owner: "Owner", stored: bytes, node_id: str | None) -> "PreparedRequest":
        policy = owner.widen(owner.runtime.policies.current())
        run, request = owner.stream.state.run, None
        secrets = lazy.values_of(run.created.secrets if run else ())
        if is_template(stored):
            from melra.spec.secrecy import with_values

            request = with_values(stored, secrets)
        request = request or lazy.decode_request(stored)
        principal = str(request.actor.principal)
        checker = EvidenceChecker.of(owner.runtime, owner.workspace, principal, policy)
        prepared = cls.under(checker, owner.runtime, request, stored, owner.origin.caller)
        checker = replace(
            checker,
            secrets=tuple(secrets.values()),
            budget_ms=prepared.request.max_duration_ms,
            reason_to_stop=partial(owner.reason_to_stop, node_id),
            decisions=_kept_checker(owner.runtime, owner.workspace, prepared.policy).decisions,
        )
        if prepared.request.limit:
            with owner.locked as state:
                # A definition's were declared as it was planned, and so need never be again.
                if state.run is None or state.run.is_program:
                    prepared = replace(prepared, limits_declared_at=state.created_at)
        return replace(prepared, checker=checker)

    @property
    def callee(self) -> "Callee | None":
        operation: Any = self.request.operation
        return self.adapter.callee(operation) if isinstance(self.adapter, PythonAdapter) else None

    @property
    def step(self) -> DeclaredStep | None:
        """The one that it calls, if this process has that."""
        with suppress(UsageError):
            return callee.step if (callee := self.callee) else None
        return None

    @property
    def looks_at_the_world(self) -> bool:
        return not isinstance(self.adapter, PythonAdapter) or bool(self.request.predicates)

    @property
    def may_block(self) -> bool:
        """Whether judging it, or its result, needs a thread."""
        if isinstance(self.adapter, PythonAdapter):
            return self.looks_at_the_world
        is_a_request = self.request.operation.kind == "http" and not self.is_local
        return not is_a_request or lazy.observes_world(self.request.predicates)

    @property
    def workspace(self) -> Workspace:
        return self.checker.workspace

    @property
    def policy(self) -> Policy:
        return self.checker.broker.policy

    @property
    def is_local(self) -> bool:
        request, local = self.request, lazy.FilePredicate | lazy.CommandSucceeds
        is_local = self.adapter.is_local or getattr(request.operation, "file", None) is not None
        return is_local or any(map(isinstance, request.predicates, repeat(local)))

    @property
    def is_repeatable(self) -> bool:
        """A grant counts a task once, so a client that is held to grants is not believed."""
        return self.request.repeatable and not (self.is_for_client and self.policy.capabilities)

    @property
    def has_limits(self) -> bool:
        return bool(self.request.limit or ((step := self.step) and step.limits))

    def limits(self) -> list[LimitUse]:
        """It may call an author's `key`."""
        written = () if self.called else self.request.limit or ()
        uses = [each.use(self.limits_declared_at) for each in written]
        if self.step and (callee := self.callee):
            arguments = partial(callee.arguments, callee.shape)
            uses += uses_of(callee.step.limits, arguments, callee.label)
        return uses

    @property
    def can_be_asked_again(self) -> bool:
        """Whether it has a check or a probe, which may answer differently once an outage ends."""
        if (step := self.step) and step.check:
            return True
        asks = lazy.ResourceMatches | lazy.CommandSucceeds
        return any(isinstance(each, asks) for each in self.request.settling_predicates)

    def refusal(self) -> Fault | None:
        """Why this process could not see it through, whatever the policy."""
        if self.is_for_client and (withheld := self.adapter.withheld(self.request.operation)):
            return withheld
        missing = next(filter(None, map(lazy.missing_verifier, self.request.predicates)), None)
        return missing or self.adapter.refusal(self.request.operation)

    def obstacle(self) -> Fault | None:
        """Why it must fail before its intent. A change that could not be verified is not made."""
        lacking = map(self.checker.obstacle, self.request.predicates)
        return self.adapter.obstacle(self.request.operation) or next(filter(None, lacking), None)

    def review(self, task_id: str, assessment: Assessment) -> Review:
        is_enforced = self.checker.mode is Mode.ENFORCED
        return Review(task_id, assessment, self.checker.broker.policy.approval_ttl_ms, is_enforced)

    def brief(self) -> Brief:
        request, budget = self.request, self.request.budget
        goal, principal = scrub(request.goal), scrub(request.actor.chain)
        if (step := self.step) and step.kind is Kind.MUTATION and not self.is_repeatable:
            # Only its author knows when that is safe.
            own = _brief(step.name, step.retries, step.backoff_ms)
            return replace(
                own,
                goal=goal,
                principal=principal,
                max_duration_ms=request.max_duration_ms,
                is_local=self.is_local,
            )
        limits = (request.max_duration_ms, budget.max_retries, budget.max_steps)
        return Brief(goal, principal, *limits, is_local=self.is_local)

    def case(self) -> Case:
        """Looks at the disk to see where paths lead, so call it outside a transaction."""
        request = self.request
        classified: Classified = self.adapter.classify(request.operation, self.workspace)
        denials = [*map(self.checker.denial, request.predicates)]
        if (upload := getattr(request.operation, "file", None)) is not None:
            denials.append(self.checker.denial_of_reading(upload))
        operation = classified.classification
        if self.is_repeatable and operation.effect is not Effect.READ:
            operation = replace(operation, idempotent=True)
        asks = request.approval or any(map(self.checker.needs_approval, request.predicates))
        return Case(
            operation,
            principal=self.checker.principal,
            has_evidence=bool(request.required_evidence) or classified.is_own_evidence,
            approval=asks or classified.approval,
            has_constraints=bool(request.constraints),
            forbidden_effects=request.forbidden_effects,
            escape=classified.escape,
            has_only_questions=0 < len(request.questions) == len(request.required_evidence),
            evidence_denial=next(filter(None, denials), None),
            is_ungoverned=self.checker.mode is Mode.UNSAFE_LOCAL,
        )

    def assess(self, case: Case, reader: Reader | None = None) -> Assessment:
        """Give `reader` if a transaction is open."""
        assert self.stored
        keys, operation, workspace = self.journal.keys, case.operation, self.checker.workspace
        if (decided := self.checker.decisions.get(case)) is None:
            policy, decisions = self.policy, self.checker.decisions
            decided = _redacted(operation, decide(self.journal, policy, case, reader))
            if not policy.capabilities:  # Only a grant depends on the time, or on the log.
                if len(decisions) >= _MOST_DECISIONS:
                    decisions.clear()
                decisions[case] = decided
        # The targets are resolved paths: moving a symlink voids an approval of the old target.
        bound = (self.stored, str(workspace.root), operation.target, operation.other_targets)
        # What was approved to run in a sandbox was not approved to run without one.
        digest = keys.digest("action", *bound, operation.sandbox)
        if operation.replaces:  # Nor does leave to make a file cover replacing one.
            digest = keys.digest("replacing", digest)
        return Assessment(*decided, digest.hex())


class PreparedStep(PreparedRequest, frozen=True):
    """A body's call. All but its arguments is the same each time, and so is worked out once."""

    looks_at_the_world: ClassVar[bool] = False
    may_block: ClassVar[bool] = False
    is_local: ClassVar[bool] = False

    @classmethod
    def of_call(cls, owner: "Owner", callee: "Callee", stored: bytes) -> "PreparedStep":
        """The arguments are in `stored` and with the callee, so they are not decoded again."""
        runtime = owner.runtime
        checker = _kept_checker(runtime, owner.workspace, runtime.policies.last_read())
        unmade: Any = None  # The property below takes that field's place.
        return cls(unmade, stored, PythonAdapter(callee), checker, runtime.journal, False, callee)

    @property  # type: ignore[misc]
    def request(self) -> "Request":
        """Made only if it is asked for, which it is not while the call goes well."""
        assert self.called
        return request_naming(self.called.step.name)

    @property
    def callee(self) -> "Callee | None":
        return self.called

    def refusal(self) -> None:
        return None

    def brief(self) -> Brief:
        assert self.called
        step = self.called.step
        return _brief(step.name, step.retries, step.backoff_ms)

    def case(self) -> Case:
        assert self.called
        step = self.called.step
        return _case(step.name, step.kind, step.approval, self.checker.mode)


def decide(journal: Journal, policy: Policy, case: Case, reader: Reader | None = None) -> Decision:
    """It is not redacted. Only a grant's usage is read from the log."""
    if policy.capabilities and reader is None:
        with journal.read() as reader:
            return decide(journal, policy, case, reader)
    now = journal.now()
    usage = _usage(journal.keys, reader, now) if reader else _NO_USAGE
    return decision_on(policy, case, now, usage)


def _kept_checker(runtime: Runtime, root: str, policy: Policy) -> EvidenceChecker:
    last = runtime.checker
    if last is None or last[0] != root or last[1].broker.policy is not policy:
        last = runtime.checker = root, EvidenceChecker.of(runtime, root, policy=policy)
    return last[1]


@lru_cache(maxsize=1024)
def request_naming(step: str) -> "Request":
    return lazy.Request(
        goal=step, operation=PythonOperation(kind="python", action="call", function=step)
    )


@lru_cache(maxsize=1024)
def _brief(name: str, retries: int, backoff_ms: int) -> Brief:
    backoff = (backoff_ms, max(backoff_ms, _MAX_BACKOFF_MS))
    return Brief(name, LOCAL_PRINCIPAL, MAX_SECONDS * 1000, retries, retries + 1, *backoff)


@lru_cache(maxsize=1024)
def _case(name: str, kind: Kind, approval: bool, mode: Mode) -> Case:
    step = classified(name, kind, approval)
    is_ungoverned = mode is Mode.UNSAFE_LOCAL
    return Case(
        step.classification, has_evidence=True, approval=step.approval, is_ungoverned=is_ungoverned
    )


def _usage(keys: Keys, reader: Reader, now: int) -> Usage:
    return Usage(
        lambda grant_id: reader.grant_uses(grant_label(keys, grant_id)),
        lambda grant_id: spent_since(keys, reader, grant_id, now - DAY_MS),
    )


@lru_cache(maxsize=256)
def _redacted(operation: Classification, decision: Decision) -> tuple[Classification, Decision]:
    others = tuple(map(scrub, operation.other_targets))
    return (
        replace(operation, target=scrub(operation.target), other_targets=others),
        replace(decision, detail=decision.detail and scrub(decision.detail)),
    )
