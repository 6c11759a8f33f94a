from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from msgspec import json

from melra import clock, disk
from melra.core.commands import Applied, Finding, NotApplied
from melra.core.values import Classification, Effect, Evidence, Risk, Strength
from melra.effects.adapter import Adapter, Classified, NoResult, Notes, Survey
from melra.effects.attempt import Attempt, Tenant
from melra.effects.http.credentials import Broker
from melra.effects.masking import Mask
from melra.effects.memory.actions import Action
from melra.effects.memory.migration import up_to_date
from melra.effects.memory.model import READS, MemoryOperation
from melra.effects.memory.shelf import name_of
from melra.errors import MelraError
from melra.evidence.lookup import Result
from melra.evidence.predicates import Predicate
from melra.log import shelves
from melra.log.journal import Journal
from melra.workspace import Workspace


class MemoryAdapter(Adapter[MemoryOperation]):
    """A change is one transaction, which also records its task. So doubt is always settled."""

    def __init__(self, broker: Callable[[], Broker], journal: Callable[[], Journal]) -> None:
        super().__init__(long_lived=True)
        self._broker = broker
        self._journal = journal

    def classify(self, operation: MemoryOperation, workspace: Workspace) -> Classified:
        if operation.action in READS:
            effect, risk = Effect.READ, Risk.LOW
        elif operation.action == "put":
            effect, risk = Effect.MUTATE, Risk.MEDIUM
        else:
            effect, risk = Effect.DESTRUCTIVE, Risk.HIGH
        return Classified(
            Classification(
                f"memory.{operation.action}",
                f"memory:{operation.scope}",
                effect,
                risk,
                checks_end_state=effect is not Effect.READ,
                trips_breaker=False,
            )
        )

    def survey(self, operation: MemoryOperation, workspace: Workspace, tenant: Tenant) -> Survey:
        name = self.shelf_name(operation.scope, workspace, tenant)
        with self._acting(operation, workspace, name) as action:
            return Survey({"shelf": name, **action.survey()})

    def perform(self, operation: MemoryOperation, workspace: Workspace, attempt: Attempt) -> Result:
        name = self.shelf_name(operation.scope, workspace, attempt.tenant)
        with self._acting(operation, workspace, name, writing=attempt.is_change) as action:
            if operation.action in READS:
                return action.read()
            result = action.change(attempt)
            action.shelf.note_change(attempt.task_id, result)
            if fault := attempt.reason_to_stop():
                raise NoResult(fault, no_effect=True)
            attempt.begin()
        return result

    def own_evidence(
        self,
        operation: MemoryOperation,
        workspace: Workspace,
        notes: Notes,
        result: Result | None,
        declared: Sequence[Predicate],
    ) -> list[Evidence]:
        if operation.action in READS:
            return []
        if not notes:
            raise MelraError("memory_unavailable", "its scope could not be read beforehand")
        with self._acting(operation, workspace, notes["shelf"]) as action:
            return [action.end_state(notes, result)]

    def reconcile(
        self, operation: MemoryOperation, workspace: Workspace, notes: Notes, attempt: Attempt
    ) -> Finding | None:
        if attempt.provably_unbegun:
            return None
        # The workspace may have moved since, and a shelf's record of its changes stays behind.
        name = self.shelf_name(operation.scope, workspace, attempt.tenant)
        with self._acting(operation, workspace, notes["shelf"] if notes else name) as action:
            result = action.shelf.result_of(attempt.task_id)
        if result is None:
            return NotApplied("its transaction was never committed")
        # Its owner may have died between removing the journal and syncing that.
        disk.sync_path(workspace.home / shelves.FOLDER)
        proof = Evidence("memory_committed", True, "its transaction was committed", Strength.STATE)
        return Applied((proof,), json.encode(result))

    def shelf_name(self, scope: str, workspace: Workspace, tenant: Tenant) -> str:
        return name_of(self._journal().keys, scope, str(workspace.root), tenant.client)

    @contextmanager
    def _acting(
        self, operation: MemoryOperation, workspace: Workspace, name: str, *, writing: bool = False
    ) -> Iterator[Action]:
        broker = self._broker()
        mask, retention = Mask(broker.values()), broker.policy.memory_retention
        with up_to_date(workspace.home, self._journal(), name, writing=writing) as shelf:
            yield Action(operation, shelf, str(workspace.root), retention, mask, clock.now())
