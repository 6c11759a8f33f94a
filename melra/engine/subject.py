"""A request made ready to act on: its adapter, its workspace, and the policy in force."""

from functools import lru_cache
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from melra.core.commands import Review
from melra.core.values import Assessment, Brief, Caller, Classification, Decision, Fault, Mode
from melra.effects.adapter import Adapter, Classified
from melra.engine.runtime import Runtime
from melra.engine.witness import Witness
from melra.evidence.custom import missing_verifier
from melra.evidence.predicates import FilePredicate
from melra.evidence.redaction import scrub
from melra.log.journal import Journal
from melra.log.projections import grant_label, spent_since
from melra.log.sealing import Keys
from melra.log.store import Reader
from melra.policy.decision import Case, decision_on
from melra.policy.grants import DAY_MS, Usage
from melra.policy.model import Policy
from melra.spec.request import Request, decode_request, encode_request
from melra.workspace import Workspace

_NO_USAGE = Usage()


class Subject(Struct, frozen=True):
    request: Request
    stored: bytes
    adapter: Adapter[Any]
    witness: Witness
    journal: Journal
    own_brief: Brief | None = None  # a Python step's, in place of what the request would give
    is_for_client: bool = False

    @classmethod
    def of(
        cls, runtime: Runtime, request: Request | bytes, root: str, caller: Caller | None = None
    ) -> "Subject":
        stored = request if isinstance(request, bytes) else encode_request(request)
        request = decode_request(request) if isinstance(request, bytes) else request
        witness = Witness.of(runtime, root, str(request.actor.principal))
        adapter = runtime.adapters[request.operation.kind].for_one_operation()
        is_for_client = runtime.serves or caller is not None
        return cls(request, stored, adapter, witness, runtime.journal, None, is_for_client)

    @property
    def workspace(self) -> Workspace:
        return self.witness.workspace

    @property
    def policy(self) -> Policy:
        return self.witness.broker.policy

    @property
    def is_local(self) -> bool:
        predicates = self.request.predicates
        return self.adapter.is_local or any(isinstance(each, FilePredicate) for each in predicates)

    def refusal(self) -> Fault | None:
        """Why this process could not see it through, whatever the policy."""
        if self.is_for_client and (withheld := self.adapter.withheld(self.request.operation)):
            return withheld
        missing = next(filter(None, map(missing_verifier, self.request.predicates)), None)
        return missing or self.adapter.refusal(self.request.operation)

    def obstacle(self) -> Fault | None:
        """Why it must fail before its intent. A change that could not be verified is not made."""
        lacking = map(self.witness.obstacle, self.request.predicates)
        return self.adapter.obstacle(self.request.operation) or next(filter(None, lacking), None)

    def review(self, task_id: str, assessment: Assessment) -> Review:
        is_enforced = self.witness.mode is Mode.ENFORCED
        return Review(task_id, assessment, self.policy.approval_ttl_ms, is_enforced)

    def brief(self) -> Brief:
        if self.own_brief:
            return self.own_brief
        request, budget = self.request, self.request.budget
        goal, principal = scrub(request.goal), scrub(request.actor.chain)
        limits = (request.max_duration_ms, budget.max_retries, budget.max_steps)
        return Brief(goal, principal, *limits, is_local=self.is_local)

    def case(self) -> Case:
        """Looks at the disk to see where paths lead, so call it outside a transaction."""
        request = self.request
        classified: Classified = self.adapter.classify(request.operation, self.workspace)
        denials = map(self.witness.denial, request.predicates)
        return Case(
            classified.classification,
            principal=self.witness.principal,
            has_evidence=bool(request.required_evidence) or classified.is_own_evidence,
            approval=classified.approval,
            has_constraints=bool(request.constraints),
            forbidden_effects=request.forbidden_effects,
            escape=classified.escape,
            has_only_questions=0 < len(request.questions) == len(request.required_evidence),
            evidence_denial=next(filter(None, denials), None),
            is_ungoverned=self.witness.mode is Mode.UNSAFE_LOCAL,
        )

    def assess(self, case: Case, reader: Reader | None = None) -> Assessment:
        """Only a grant's usage is read from the log. Give `reader` if a transaction is open."""
        keys, now, usage = self.journal.keys, self.journal.now(), _NO_USAGE
        if self.policy.capabilities:
            if reader is None:
                with self.journal.read() as reader:
                    return self.assess(case, reader)
            usage = _usage(keys, reader, now)
        operation, decision = case.operation, decision_on(self.policy, case, now, usage)
        # The targets are resolved paths: moving a symlink voids an approval of the old target.
        bound = (self.stored, str(self.workspace.root), operation.target, operation.other_targets)
        # What was approved to run in a sandbox was not approved to run without one.
        digest = keys.digest("action", *bound, operation.sandbox)
        if operation.replaces:  # Nor does leave to make a file cover replacing one.
            digest = keys.digest("replacing", digest)
        return Assessment(*_redacted(operation, decision), digest.hex())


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
