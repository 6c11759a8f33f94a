"""Events as they are shown: the facts of each, and none of what it seals."""

from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from melra.api.views import SCHEMA_VERSION
from melra.core import events as ev
from melra.core.plan import Join, NodePlan, Receive, Send, Spawn
from melra.core.state import State
from melra.core.values import Approval, Assessment, Challenge, Fault, Source, derive_id
from melra.document import camel_case
from melra.evidence.receipts import policy_decision
from melra.evidence.redaction import scrub
from melra.shown import Json, present, timestamp

# Besides these, every field of bytes is left out: that is how requests and results are held.
_WITHHELD = frozenset(
    {"origin", "value", "baseline", "brief", "observation", "receipt_format", "program", "plan"}
    | {"owner", "deadlines", "node_sequence", "key", "process"}
    | {"successor", "precedent", "counts", "secrets", "rewinds"}
)
_SHOWN_IF_SET = frozenset(
    {"host", "is_local", "asks_again", "is_retry", "keeps_key", "holder", "is_unproven"}
)


def event_view(state: State, record: ev.Record) -> Json:
    trace_id = state.the_origin().trace_id
    return {
        "schemaVersion": SCHEMA_VERSION,
        "id": derive_id(trace_id, f"event {record.sequence}"),
        "aggregateId": state.id,
        "sequence": record.sequence,
        "traceId": trace_id,
        "type": record.event.type,
        "data": event_data(record.event),
        "occurredAt": timestamp(record.at),
    }


def event_data(event: ev.Event) -> Json:
    if isinstance(event, ev.NodeAdded):
        plan = event.plan
        return {
            "nodeId": plan.id,
            "nodeType": plan.kind,
            "dependsOn": list(plan.depends_on),
        } | present(after=list(event.terms.after) or None, **_ties(plan))
    if isinstance(event, ev.MessageDelivered | ev.MessageTaken):
        return _fields(event) | {"topic": scrub(event.topic)}
    return _fields(event)


def _ties(plan: NodePlan) -> Json:
    match plan:
        case Spawn() | Join():
            return {"childId": plan.child_id}
        case Send():
            return {"to": plan.to, "topic": scrub(plan.topic)}
        case Receive():
            return {"topics": list(map(scrub, plan.topics))}
    return {}


def _fields(value: Struct) -> Json:
    return {
        camel_case(name): _show(item)
        for name, item in asdict(value).items()
        if name not in _WITHHELD and item is not None and not isinstance(item, bytes)
        if item or name not in _SHOWN_IF_SET
    }


def _show(value: Any) -> Any:
    match value:
        case Assessment(classification=operation):
            facts = {"capability": operation.capability, "target": operation.target}
            return {**facts, "policyDecision": policy_decision(value)}
        case Challenge():
            return {"approvalId": value.id, "expiresAt": timestamp(value.expires_at)}
        case Approval():
            return present(by=value.by, via=value.via.value, reason=value.reason)
        case Source():
            return value.path
        case Fault() | str():
            return str(value)
        case Struct():
            return _fields(value)
        case tuple():
            return [_show(item) for item in value]
        case _:
            return value
