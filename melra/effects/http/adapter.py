import sys
from collections.abc import Callable, Sequence
from http import HTTPStatus

from melra.core.values import Cause, Classification, Effect, Evidence, Fault, Risk, Spend, Strength
from melra.effects.adapter import Adapter, Classified, NoResult, Notes, Survey
from melra.effects.attempt import Attempt, Tenant
from melra.effects.http.credentials import Broker
from melra.effects.http.model import HttpOperation
from melra.evidence.lookup import Result
from melra.evidence.predicates import Predicate
from melra.evidence.statuses import says_try_later, was_declined, was_refused
from melra.policy.grants import millionths
from melra.urls import as_sent, without_query
from melra.workspace import OutsideWorkspace, Workspace


class HttpAdapter(Adapter[HttpOperation]):
    """An attempt begins just as its first byte is sent, so its trace proves "never sent"."""

    is_local = False

    def __init__(self, broker: Callable[[], Broker]) -> None:
        super().__init__(long_lived=True)
        self._broker = broker

    def classify(self, operation: HttpOperation, workspace: Workspace) -> Classified:
        try:
            if operation.file is not None:
                workspace.resolve(operation.file)
        except OutsideWorkspace as outside:
            return Classified(classify(operation), outside.message)
        return Classified(classify(operation))

    def obstacle(self, operation: HttpOperation) -> Fault | None:
        return self._broker().obstacle(operation.capability, without_query(operation.url))

    def survey(self, operation: HttpOperation, workspace: Workspace, tenant: Tenant) -> Survey:
        return Survey(touches=(without_query(operation.url), as_sent(operation.url)))

    def perform(self, operation: HttpOperation, workspace: Workspace, attempt: Attempt) -> Result:
        from melra.effects.http.sending import send
        from melra.effects.http.uploads import opened

        if operation.file is None:
            return send(operation, self._broker(), attempt)
        with opened(operation.file, workspace) as upload:
            return send(operation, self._broker(), attempt, upload=upload)

    def close(self) -> None:
        # Probes use it too. If it has not been imported, it is empty.
        if pool := sys.modules.get("melra.effects.http.pool"):
            pool.POOL.close()

    def objection(self, operation: HttpOperation, result: Result) -> NoResult | None:
        status = result["status"]
        if result["success"] or (operation.is_read and not says_try_later(status)):
            return None
        cause = Cause.DECLINED if was_declined(status) else Cause.ERROR
        fault = Fault("http_status", f"the server answered {status}", cause)
        # It says that a request with this key, perhaps this very one, is under way or done.
        is_repeat = status == HTTPStatus.CONFLICT and operation.has_idempotency_key
        no_effect = was_refused(status) and not (operation.is_read or is_repeat)
        return NoResult(fault, no_effect=no_effect, partial=result)

    def own_evidence(
        self,
        operation: HttpOperation,
        workspace: Workspace,
        notes: Notes,
        result: Result | None,
        declared: Sequence[Predicate],
    ) -> list[Evidence]:
        if result is None or declared:
            return []
        summary = f"the server answered {result['status']}"
        return [Evidence("http_status", result["success"], summary, Strength.EXECUTION)]


def classify(operation: HttpOperation) -> Classification:
    spend = None
    if paid := operation.spend:
        spend = Spend(paid.provider, paid.account, millionths(paid.amount), paid.currency)
    if operation.is_read:
        effect, risk = Effect.READ, Risk.LOW
    elif "DELETE" in (operation.method, *operation.method_overrides):
        effect, risk = Effect.DESTRUCTIVE, Risk.HIGH
    else:
        effect, risk = Effect.MUTATE, Risk.HIGH if spend else Risk.MEDIUM
    target = without_query(operation.url)
    return Classification(operation.capability, target, effect, risk, ("network",), spend=spend)
