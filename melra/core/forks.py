"""What a fork's call inherits from the run that it was forked from."""

from typing import NamedTuple

from msgspec import msgpack

from melra.core.events import Precedent
from melra.core.plan import Call, NodePlan, Send, Spawn
from melra.core.state import Node, State
from melra.core.values import Place


class Match(NamedTuple):
    precedent: Precedent
    is_same: bool  # or else its call took effect with other arguments


def call_at(place: Place, iteration: int = 1) -> str:
    is_plain = not (place.lane or place.step) and iteration == 1
    return place.node if is_plain else f"{place.node} {place.lane} {place.step} {iteration}"


def request_of(plan: NodePlan) -> bytes | None:
    """What makes two of a body's calls the same change. None for one that cannot be a change."""
    match plan:
        case Call():
            return plan.request
        case Spawn():
            return msgpack.encode((plan.source.name, plan.program.arguments))
        case Send():
            return msgpack.encode((plan.to, plan.topic, plan.value, plan.key))
        case _:
            return None


def is_from_before(state: State, node: Node, called: NodePlan) -> bool:
    """Its result then stands whatever its arguments, which may hold the id of the run."""
    precedent = state.the_run().precedents.get(node.id)
    return precedent is not None and precedent.request is None and type(called) is type(node.plan)


def match_for(
    state: State, place: Place, request: bytes | None, *, is_as_before: bool = False
) -> Match | None:
    """None if the call is to be made. A read may have shifted ids, so any of the same will do."""
    run, node = state.the_run(), state.nodes.get(place.node)
    fork, own = run.created.fork, run.precedents.get(call_at(place, node.iteration if node else 1))
    if fork is None or place.node in fork.repeat:
        return None
    is_same = own is not None and (
        own.request is None or (own.is_whole and (is_as_before or own.request == request))
    )
    if own and is_same and own.call not in run.inherited:
        return Match(own, True)
    for call in run.precedents_by_request.get(request or b"", ()):
        if call not in run.inherited and run.precedents[call].node_id not in fork.repeat:
            return Match(run.precedents[call], True)
    return Match(own, False) if own and not is_same else None
