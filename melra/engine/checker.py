"""Looking at the world for evidence, under the same policy as any operation."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from melra.core.values import Classification, Decision, Effect, Evidence, Fault, Mode, Risk, Ruling
from melra.document import BadFields
from melra.effects.adapter import NoResult
from melra.effects.attempt import Attempt
from melra.effects.http.credentials import Broker
from melra.effects.patience import Patience
from melra.engine import lazy
from melra.engine.runtime import Runtime
from melra.errors import MelraError
from melra.evidence.lookup import Result
from melra.evidence.redaction import without_secrets
from melra.policy.decision import LOCAL_PRINCIPAL, Case, decision_on
from melra.policy.grants import Denial, Usage
from melra.policy.model import Policy
from melra.urls import as_sent, without_query
from melra.workspace import OutsideWorkspace, Workspace

if TYPE_CHECKING:
    from melra.effects.http.model import HttpOperation
    from melra.evidence.predicates import CommandSucceeds, Predicate, ResourceMatches


class EvidenceChecker(Struct, frozen=True):
    workspace: Workspace
    broker: Broker
    principal: str
    mode: Mode
    now: Callable[[], int]
    # How long a probe may wait out a 429, if that is longer than its own timeout.
    budget_ms: int = 0
    reason_to_stop: Patience = lambda: None
    secrets: tuple[str, ...] = ()  # its run's
    # What the policy has said of each case, redacted.
    decisions: dict[Case, tuple[Classification, Decision]] = {}
    # By URL, why a probe gave up waiting when it was last asked.
    _given_up: dict[str, Fault] = {}

    @classmethod
    def of(
        cls,
        runtime: Runtime,
        root: str,
        principal: str = LOCAL_PRINCIPAL,
        policy: Policy | None = None,
    ) -> "EvidenceChecker":
        policies = runtime.policies
        policy = policy or policies.current()
        workspace, broker = policies.workspace(root, policy), policies.broker(policy)
        return cls(workspace, broker, principal, runtime.settings.mode, runtime.journal.now)

    def verify(self, predicate: "Predicate", result: Result | None) -> Evidence:
        if isinstance(predicate, lazy.CommandSucceeds):
            return self._ask(predicate)
        probe = partial(self._probe, getattr(predicate, "headers", None) or {})
        return lazy.verify(predicate, result, self.workspace, probe)

    def denial(self, predicate: "Predicate") -> Denial | None:
        """Why the policy would not let it be tested."""
        try:
            if isinstance(predicate, lazy.FilePredicate):
                lazy.path_of(predicate, self.workspace)
            elif isinstance(predicate, lazy.ResourceMatches):
                return self._deny(_probe_of(predicate))
            elif isinstance(predicate, lazy.CommandSucceeds):
                return _denial_in(self._decision_on(predicate))
        except OutsideWorkspace as outside:
            return outside.code, f"its evidence {outside.message}"
        except BadFields as unusable:
            return "evidence_invalid", f"for its evidence, {unusable}"
        return None

    def denial_of_reading(self, path: str) -> Denial | None:
        """A file that a request sends is judged as a read of it would be."""
        with suppress(OutsideWorkspace):  # The request itself is denied for that.
            target = self.workspace.name_of(self.workspace.resolve(path))
            case = Case(Classification("file.read", target, Effect.READ, Risk.LOW), self.principal)
            if (
                found := decision_on(self.broker.policy, case, self.now(), Usage())
            ).ruling is Ruling.DENY:
                return found.reason, f"to send its file, {found.detail}"
        return None

    def denial_at_a_node(self, predicate: "Predicate") -> Denial | None:
        """As `denial`, for a node's own predicate, which has no task to be approved with."""
        if not self.needs_approval(predicate):
            return self.denial(predicate)
        remedy = "run it in a node of its own, and test its exit code"
        return "explicit_approval_required", f"its command is not known to be a read; {remedy}"

    def needs_approval(self, predicate: "Predicate") -> bool:
        """Only its author says that a check changes nothing, so it is judged as any command is."""
        with suppress(BadFields):
            if isinstance(predicate, lazy.CommandSucceeds):
                return self._decision_on(predicate).ruling is Ruling.CONFIRM
        return False

    def obstacle(self, predicate: "Predicate") -> Fault | None:
        """Why it could not be tested from this process, whatever the operation did."""
        if isinstance(predicate, lazy.CommandSucceeds):
            from melra.effects.terminal.launch import find_program

            missing = Fault("command_not_found", f"its check, {predicate.command}, is not on PATH")
            # One that is named by its path may be made by the change itself.
            is_there = "/" in predicate.command or find_program(predicate.command, self.workspace)
            return None if is_there else missing
        if not isinstance(predicate, lazy.ResourceMatches):
            return None
        capability = f"http.{predicate.method.lower()}"
        return self.broker.obstacle(capability, without_query(predicate.url))

    def unfinished_wait(self, predicate: "Predicate") -> Fault | None:
        """Why its probe, when last asked, did not wait out a 429."""
        return (
            self._given_up.get(predicate.url)
            if isinstance(predicate, lazy.ResourceMatches)
            else None
        )

    def resources(self, predicate: "Predicate") -> list[str]:
        """What it looks at, and then all that holds that: to change one is to change the other."""
        if isinstance(predicate, lazy.ResourceMatches) and not lazy.needs_result(predicate):
            return [without_secrets(as_sent(predicate.url))]
        if isinstance(predicate, lazy.CommandSucceeds):
            folder = str(self.workspace.root / (predicate.cwd or ""))
            return [without_secrets("\0".join((folder, predicate.command, *predicate.args)))]
        with suppress(OutsideWorkspace):
            if isinstance(predicate, lazy.FilePredicate):
                path = lazy.path_of(predicate, self.workspace)
                return [str(each) for each in (path, *path.parents)]
        return []

    def _deny(self, operation: "HttpOperation") -> Denial | None:
        # A probe uses up nothing, or a grant's last operation could never be verified.
        case = Case(lazy.classify(operation), self.principal)
        if not operation.is_read:
            return "evidence_invalid", "a probe may not have a header that overrides its method"
        return _denial_in(decision_on(self.broker.policy, case, self.now(), Usage()))

    def _decision_on(self, check: "CommandSucceeds") -> Decision:
        from melra.effects.terminal import checking, classifying

        found = classifying.classify(checking.operation_of(check), self.workspace)
        is_ungoverned = self.mode is Mode.UNSAFE_LOCAL
        case = Case(found.classification, self.principal, has_evidence=True, escape=found.escape)
        case = replace(case, is_ungoverned=is_ungoverned)
        return decision_on(self.broker.policy, case, self.now(), Usage())

    def _ask(self, check: "CommandSucceeds") -> Evidence:
        from melra.effects.terminal import checking

        try:
            if denial := self.denial(check):
                raise MelraError(*denial)
            return checking.ask(check, self.workspace, self._attempt("check"))
        except MelraError as error:
            return checking.no_answer(check, error.message)

    def _attempt(self, name: str) -> Attempt:
        attempt = Attempt(name)
        attempt.secrets = self.secrets
        return attempt

    def _probe(self, headers: dict[str, str], method: str, url: str, timeout_ms: int) -> Result:
        from melra.effects.http.sending import send

        began, sends = time.monotonic(), count(1)

        def seconds_left() -> float:
            return began + max(timeout_ms, self.budget_ms) / 1000 - time.monotonic()

        self._given_up.pop(url, None)
        try:
            if denial := self._deny(operation := _operation(method, url, timeout_ms, headers)):
                raise MelraError(*denial)
            while lazy.is_throttled(reply := send(operation, self.broker, self._attempt("probe"))):
                if fault := lazy.wait_out(
                    reply, next(sends), timeout_ms, seconds_left, self.reason_to_stop
                ):
                    self._given_up[url] = fault
                    raise MelraError(fault.code, fault.message)
            return reply
        except NoResult as silence:
            raise MelraError(silence.fault.code, silence.fault.message) from None
        except BadFields as unusable:
            raise MelraError("url_invalid", str(unusable)) from None


def _denial_in(decision: Decision) -> Denial | None:
    is_denied = decision.ruling is Ruling.DENY
    return (decision.reason, f"for its evidence, {decision.detail}") if is_denied else None


def _probe_of(predicate: "ResourceMatches") -> "HttpOperation":
    headers = predicate.headers or {}
    return _operation(predicate.method, predicate.url, predicate.timeout_ms, headers)


def _operation(method: Any, url: str, timeout_ms: int, headers: dict[str, str]) -> "HttpOperation":
    return lazy.HttpOperation(
        kind="http",
        action="request",
        method=method,
        url=url,
        headers=headers | lazy.ASK_THE_ORIGIN,
        timeout_ms=timeout_ms,
    )
