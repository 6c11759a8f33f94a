"""What an operator has approved before it had a task. It lasts as long as their command.

Each task still gets an approval of its own, and only if it is just as it was shown.
"""

from __future__ import annotations

from hashlib import sha256
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from melra.core.plan import Compensation, ForEach
from melra.core.values import Classification, Effect, Place, Risk
from melra.spec.stored import as_written

if TYPE_CHECKING:
    from melra.core.state import State
    from melra.engine.prepared import PreparedRequest

EVERY_LANE = -1


class Exactly(Struct, frozen=True):
    """One request, and where it leads."""

    request: bytes | None  # None for one whose only unknown is the file that it puts back
    operation: Classification
    either_way: bool  # it was shown as replacing a file or not, since the run itself decides that

    def fits(self, request: bytes, operation: Classification) -> bool:
        if self.request not in (None, request):
            return False
        if self.either_way:
            return _whatever_is_there(operation) == _whatever_is_there(self.operation)
        return operation == self.operation


class Sort(NamedTuple):
    """What the items that were shown say of the rest."""

    capability: str
    effect: Effect
    traits: tuple[str, ...]
    sandbox: str | None
    command: str | None
    checks: tuple[str, ...]  # their programs

    @classmethod
    def of(cls, operation: Classification, request: dict[str, Any]) -> Sort:
        its = _whatever_is_there(operation)
        command = its.target if its.capability.startswith("terminal.") else None
        return cls(its.capability, its.effect, its.traits, its.sandbox, command, checkers(request))


class ForEachItem(Struct, frozen=True):
    """One request of a batch, for every item."""

    items: bytes  # their digest
    results: tuple[tuple[str, int], ...]  # the nodes that it reads, each with when it ended
    sorts: frozenset[Sort]

    def is_of_the_same(self, other: ForEachItem) -> bool:
        return (self.items, self.results) == (other.items, other.results)

    def includes(self, other: ForEachItem) -> bool:
        return self.is_of_the_same(other) and self.sorts >= other.sorts


Cover = Exactly | ForEachItem


class Approved:
    def __init__(self) -> None:
        self._covers: dict[tuple[str, str, Place], tuple[Cover, str]] = {}
        self._digests: dict[str, tuple[tuple[bytes, ...], bytes]] = {}  # by node, with its items

    def __bool__(self) -> bool:
        return bool(self._covers)

    def add(self, state: State, place: Place, cover: Cover, by: str) -> None:
        """A batch's place has EVERY_LANE."""
        match self.cover_at(state, place), cover:
            case ForEachItem() as old, ForEachItem() as new if old.is_of_the_same(new):
                cover = replace(new, sorts=old.sorts | new.sorts)
        self._covers[state.id, state.workspace, place] = cover, by

    def cover_at(self, state: State, place: Place) -> Cover | None:
        found = self._covers.get((state.id, state.workspace, place))
        return found[0] if found else None

    def approver(
        self, state: State, place: Place, request: bytes, operation: Classification
    ) -> str | None:
        """Who has approved just this, if anybody has."""
        if state.nodes[place.node].plan.gated:
            return None
        for at in (place, replace(place, lane=EVERY_LANE)):
            match self._covers.get((state.id, state.workspace, at)):
                case (Exactly() as cover, by) if cover.fits(request, operation):
                    return by
                case (ForEachItem() as batch, by):
                    is_of_a_sort = Sort.of(operation, as_written(request)) in batch.sorts
                    if is_of_a_sort and self._is_as_shown(state, place.node, batch):
                        return by
        return None

    def _is_as_shown(self, state: State, node_id: str, batch: ForEachItem) -> bool:
        if (plan := batch_of(state, node_id)) is None:
            return False
        known = self._digests.get(plan.id)
        if known is None or known[0] is not plan.items:
            known = self._digests[plan.id] = plan.items, digest_of(plan.items)
        ended = (state.nodes[name].finished_sequence == at for name, at in batch.results)
        return known[1] == batch.items and all(ended)


def has_its_own_turn(prepared: PreparedRequest) -> bool:
    """Whether its author wants a person asked just before it runs, and no sooner."""
    callee = prepared.callee if prepared.step else None
    return prepared.request.approval or bool(callee and callee.approval)


def checkers(request: dict[str, Any]) -> tuple[str, ...]:
    """The programs that a request's checks run."""
    predicates = (*request.get("reconciliation", ()), *request.get("requiredEvidence", ()))
    return tuple(each["command"] for each in predicates if each["type"] == "command_succeeds")


def batch_of(state: State, node_id: str) -> ForEach | None:
    """The for_each whose items are that node's lanes."""
    plan = state.nodes[node_id].plan
    if isinstance(plan, Compensation) and plan.step is not None:
        plan = state.nodes[plan.target].plan
    return plan if isinstance(plan, ForEach) else None


def digest_of(items: tuple[bytes, ...]) -> bytes:
    digest = sha256()
    for item in items:
        digest.update(b"%d:%b" % (len(item), item))
    return digest.digest()


def _whatever_is_there(operation: Classification) -> Classification:
    """Of a change to a file, its traits and its risk say only whether another is in the way."""
    if operation.replaces is None:
        return operation
    return replace(operation, replaces=None, traits=(), effect=Effect.MUTATE, risk=Risk.MEDIUM)
