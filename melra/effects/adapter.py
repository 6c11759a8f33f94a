"""All that the engine knows about a kind of operation."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from msgspec import Struct

from melra.core.commands import Finding
from melra.core.values import Classification, Evidence, Fault
from melra.effects.attempt import Attempt, Tenant
from melra.evidence.lookup import Result
from melra.workspace import Workspace

if TYPE_CHECKING:
    from melra.evidence.predicates import Predicate

Op = TypeVar("Op")
Notes = dict[str, Any]


class NoResult(Exception):
    """Raised by `perform` for an attempt that did not run to its end.

    Set `no_effect` only with proof. Any other exception from a change that has begun is doubt.
    """

    def __init__(
        self,
        fault: Fault,
        *,
        no_effect: bool,
        partial: Result | None = None,
        is_final: bool = False,
        is_transient: bool = False,
        retry_after_ms: int | None = None,
    ) -> None:
        super().__init__(str(fault))
        self.fault = fault
        self.no_effect = no_effect
        self.partial = partial
        self.is_final = is_final  # it is not retried
        self.is_transient = is_transient  # it is, even if it is a change
        self.retry_after_ms = retry_after_ms


class UnstorableResult(Exception):
    """Raised by `perform` for a change that ran to its end, with a result that cannot be kept."""


class Classified(Struct, frozen=True):
    classification: Classification
    escape: str | None = None  # how it leaves the workspace, if it does
    is_own_evidence: bool = False
    approval: bool | None = None  # None leaves it to the policy


class Survey(Struct, frozen=True):
    """What an adapter saw just before dispatch. It is stored with the intent."""

    notes: Notes = {}
    touches: tuple[str, ...] = ()


NOTHING_SEEN = Survey()


class Adapter(ABC, Generic[Op]):
    """One instance serves an engine, on any thread."""

    leaves_trace = True  # see `attempt.py`; it costs a sync, and needs `attempt.begin()`
    spawns = False  # its changes are made by processes that can outlive the engine
    is_local = True  # what it acts on belongs to one host, so a run that uses it stays there

    def __init__(self, *, long_lived: bool) -> None:
        self.long_lived = long_lived

    @abstractmethod
    def classify(self, operation: Op, workspace: Workspace) -> Classified: ...

    @abstractmethod
    def perform(self, operation: Op, workspace: Workspace, attempt: Attempt) -> Result:
        """Carries it out. A change calls `attempt.begin()` just before its point of no return."""

    def for_one_operation(self) -> "Adapter[Op]":
        """What it gives is asked about a single operation, and may keep what it works out."""
        return self

    def note_approval(self) -> None:
        """Its one operation goes ahead because a person has approved it, as it was classified."""

    def refusal(self, operation: Op) -> Fault | None:
        """Why this engine could never carry it out, whatever the policy."""
        return None

    def withheld(self, operation: Op) -> Fault | None:
        """Why a server's client may not ask for it, though the host itself may."""
        return None

    def obstacle(self, operation: Op) -> Fault | None:
        """Why it must fail now, before its intent."""
        return None

    def objection(self, operation: Op, result: Result) -> NoResult | None:
        """What a result means if the declared evidence does not accept it. By default: partial."""
        return None

    def survey(self, operation: Op, workspace: Workspace, tenant: Tenant) -> Survey:
        return NOTHING_SEEN

    def own_evidence(
        self,
        operation: Op,
        workspace: Workspace,
        notes: Notes,
        result: Result | None,
        declared: "Sequence[Predicate]",
    ) -> list[Evidence]:
        """Checks that the operation gets whether or not the request declares them."""
        return []

    def collect(self, operation: Op, workspace: Workspace, attempt: Attempt) -> Result | None:
        """Waits for an attempt that outlives its engine, and ends as `perform` would have.

        None if it has left no outcome.
        """
        return None

    def reconcile(
        self, operation: Op, workspace: Workspace, notes: Notes, attempt: Attempt
    ) -> Finding | None:
        """What became of an attempt that is over. None leaves it to the declared evidence."""
        return None

    def ending_of(self, partial: Result) -> Literal["exited", "killed"] | None:
        """How an attempt was seen to be cut short, by what it had produced."""
        return None

    def release(self, tenant: Tenant) -> None:
        """Ends whatever it has kept for a run that is over."""

    def close(self) -> None:
        """Ends whatever outlives a single task."""
