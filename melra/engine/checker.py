"""Looking at the world for evidence, under the same policy as any operation."""

import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from melra.core.values import Classification, Decision, Evidence, Fault, Mode, Ruling
from melra.document import BadFields
from melra.effects.adapter import NoResult
from melra.effects.attempt import Attempt
from melra.effects.http.credentials import Broker
from melra.effects.patience import Patience
from melra.engine import lazy
from melra.engine.runtime import Runtime
from melra.errors import MelraError
from melra.evidence.lookup import Result
from melra.policy.decision import LOCAL_PRINCIPAL, Case, decision_on
from melra.policy.grants import Denial, Usage
from melra.policy.model import Policy
from melra.urls import as_sent, without_query
from melra.workspace import OutsideWorkspace, Workspace

if TYPE_CHECKING:
    from melra.effects.http.model import HttpOperation
    from melra.evidence.predicates import Predicate


class EvidenceChecker(Struct, frozen=True):
    workspace: Workspace
    broker: Broker
    principal: str
    mode: Mode
    now: Callable[[], int]
    # How long a probe may wait out a 429, if that is longer than its own timeout.
    budget_ms: int = 0
    reason_to_stop: Patience = lambda: None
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
        return lazy.verify(predicate, result, self.workspace, self._probe)

    def denial(self, predicate: "Predicate") -> Denial | None:
        """Why the policy would not let it be tested."""
        try:
            if isinstance(predicate, lazy.FilePredicate):
                lazy.path_of(predicate, self.workspace)
        except OutsideWorkspace as outside:
            return outside.code, f"its evidence {outside.message}"
        if isinstance(predicate, lazy.ResourceMatches):
            return self._deny(_operation(predicate.method, predicate.url, predicate.timeout_ms))
        return None

    def obstacle(self, predicate: "Predicate") -> Fault | None:
        """Why it could not be tested from this process, whatever the operation did."""
        if not isinstance(predicate, lazy.ResourceMatches):
            return None
        operation = _operation(predicate.method, predicate.url, predicate.timeout_ms)
        return self.broker.obstacle(operation.capability, without_query(operation.url))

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
            return [as_sent(predicate.url)]
        with suppress(OutsideWorkspace):
            if isinstance(predicate, lazy.FilePredicate):
                path = lazy.path_of(predicate, self.workspace)
                return [str(each) for each in (path, *path.parents)]
        return []

    def _deny(self, operation: "HttpOperation") -> Denial | None:
        # A probe uses up nothing, or a grant's last operation could never be verified.
        case = Case(lazy.classify(operation), self.principal)
        decision = decision_on(self.broker.policy, case, self.now(), Usage())
        if decision.ruling is not Ruling.DENY:
            return None
        return decision.reason, f"for its evidence, {decision.detail}"

    def _probe(self, method: str, url: str, timeout_ms: int) -> Result:
        from melra.effects.http.sending import send

        began, sends = time.monotonic(), count(1)

        def seconds_left() -> float:
            return began + max(timeout_ms, self.budget_ms) / 1000 - time.monotonic()

        self._given_up.pop(url, None)
        try:
            if denial := self._deny(operation := _operation(method, url, timeout_ms)):
                raise MelraError(*denial)
            while lazy.is_throttled(reply := send(operation, self.broker, Attempt("probe"))):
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


def _operation(method: Any, url: str, timeout_ms: int) -> "HttpOperation":
    return lazy.HttpOperation(
        kind="http",
        action="request",
        method=method,
        url=url,
        headers=lazy.ASK_THE_ORIGIN,
        timeout_ms=timeout_ms,
    )
