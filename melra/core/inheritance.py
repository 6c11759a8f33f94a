"""What a fork has to inherit, and which of that a call is to get."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from operator import attrgetter

from msgspec import DecodeError, Struct, field, json

from melra.core.events import Precedent
from melra.core.plan import Call, NodePlan, Send, Spawn
from melra.core.values import Place

# Stands for all that a run has done in later histories, which no call can inherit.
CONTINUATION = "melra.continue_as_new"


class Inheritance(Struct, array_like=True):
    """All but `precedents` hold the ids of those."""

    precedents: dict[str, Precedent] = field(default_factory=dict)
    by_call: dict[str, list[str]] = field(default_factory=dict)
    by_request: dict[bytes, list[str]] = field(default_factory=dict)
    used: dict[str, str] = field(default_factory=dict)  # each with the call that has it
    used_at: dict[str, str] = field(default_factory=dict)  # the other way round

    def add(self, precedent: Precedent) -> None:
        self.precedents[precedent.id] = precedent
        self.by_call.setdefault(precedent.call, []).append(precedent.id)
        if precedent.request and precedent.is_whole and not precedent.is_before:
            self.by_request.setdefault(_in_order(precedent.request), []).append(precedent.id)

    def use(self, precedent_id: str, call: str) -> Precedent:
        self.used[precedent_id], self.used_at[call] = call, precedent_id
        return self.precedents[precedent_id]

    def at(self, call: str) -> list[Precedent]:
        return [self.precedents[each] for each in self.by_call.get(call, ())]

    def unused(self) -> Iterator[Precedent]:
        """The changes that no call has inherited yet."""
        return (p for p in self.precedents.values() if not (p.is_before or p.id in self.used))

    def for_the_next_history(self) -> "Inheritance":
        """There a call's id means nothing, so they are found only by what they asked for."""
        left = Inheritance()
        for each in filter(attrgetter("request"), self.unused()):
            left.add(each)
        left.by_call.clear()
        return left

    def had_by(self, call: str) -> Precedent | None:
        return self.precedents[self.used_at[call]] if call in self.used_at else None

    def match(
        self, call: str, request: bytes | None, alike: frozenset[str] = frozenset()
    ) -> tuple[Precedent, bool] | None:
        """One that the call is to inherit, or with False one that it would repeat in another way.

        A read may have shifted the calls, so any that asked for the same will do. `alike` are
        those of this call that did, however they were spelled.
        """
        own, asked = self.at(call), request and _in_order(request)
        fitting = [
            each
            for each in own
            if each.is_before
            or (each.is_whole and (each.id in alike or _in_order(each.request or b"") == asked))
        ]
        others = map(self.precedents.__getitem__, self.by_request.get(asked or b"", ()))
        with_a_key = None  # It is second best, since the call is still to be made.
        for each in (p for p in chain(fitting, others) if p.id not in self.used):
            if each.step_key is None:
                return each, True
            with_a_key = with_a_key or each
        if call in self.used_at:
            return None
        if with_a_key:
            return with_a_key, True
        return (own[0], False) if own and not fitting else None


def call_at(place: Place, iteration: int = 1) -> str:
    is_plain = not (place.lane or place.step) and iteration == 1
    return place.node if is_plain else f"{place.node} {place.lane} {place.step} {iteration}"


def request_of(plan: NodePlan) -> bytes | None:
    """What makes two of a body's calls the same change. None for one that cannot be a change."""
    match plan:
        case Call():
            return plan.request
        case Spawn():
            return json.encode([plan.source.name, json.decode(plan.program.arguments)])
        case Send(value=value):
            said = json.decode(value.text) if value.is_json else value.text
            return json.encode([plan.to, plan.topic, said, plan.key])
        case _:
            return None


def _in_order(request: bytes) -> bytes:
    """Its operation alone, and with no order among a dict's keys."""
    with suppress(DecodeError):
        tree = json.decode(request)
        return json.encode(
            tree.get("operation") if isinstance(tree, dict) else tree, order="sorted"
        )
    return request
