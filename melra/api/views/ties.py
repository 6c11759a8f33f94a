"""What ties a run to others: its parent, children, forks and messages."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

from msgspec import json

from melra.api.children import MAX_CHILDREN_SHOWN, children_shown
from melra.core.events import RunCreated
from melra.core.machines.node import ACTIVE
from melra.core.plan import Join, Receive, Send, Spawn
from melra.core.state import Node, Run, State
from melra.core.talking import awaited_children, letter_for
from melra.core.values import Reply
from melra.evidence.redaction import scrub
from melra.shown import Json, present, timestamp
from melra.values.plain import as_plain

_MAX_TOPICS_SHOWN = _MAX_MESSAGES_SHOWN = 20


def lineage_view(created: RunCreated) -> Json:
    fork = created.fork
    return present(
        parentId=created.parent and created.parent.run_id,
        forkedFrom=fork and present(id=fork.run_id, at=fork.at, repeat=list(fork.repeat) or None),
    )


def ties_view(state: State, statuses: Mapping[str, str], *, reveal: bool) -> Json:
    run = state.the_run()
    return present(
        history=run.history or None,
        children=[_child_view(run, name, statuses) for name in children_shown(state)] or None,
        childCount=len(run.children) or None,
        forkedAs=list(run.forks[-MAX_CHILDREN_SHOWN:]) or None,
        inbox=_inbox_view(run, reveal=reveal) if run.inbox.letters else None,
    )


def awaited_by_run(state: State, statuses: Mapping[str, str]) -> Json | None:
    """A message, or else a child. Its nodes tell of the rest."""
    run = state.the_run()
    if run.halt or run.has_ended:
        return None
    if topics := [topic for name in run.receivers for topic in _unheard(run, state.nodes[name])]:
        return _for_a_message(topics)
    if awaited := awaited_children(state):
        return _for_a_child(run, next(iter(awaited)), statuses) | {"children": len(awaited)}
    return None


def awaited_by_node(run: Run, node: Node, statuses: Mapping[str, str]) -> Json | None:
    if node.status not in ACTIVE:
        return None
    if isinstance(node.plan, Join):
        is_live = node.plan.child_id in run.live_children
        return _for_a_child(run, node.plan.child_id, statuses) if is_live else None
    return _for_a_message(topics) if (topics := _unheard(run, node)) else None


def ties_of_node(node: Node) -> Json:
    """Names only. What was sent, received or returned is for `revealed_ties`."""
    view = present(inheritedFrom=node.inherited_from)
    match node.plan:
        case Spawn(child_id=child_id) | Join(child_id=child_id):
            view["childId"] = child_id
        case Send(to=to, topic=topic):
            view |= {"to": to, "topic": scrub(topic)}
        case Receive(topics=topics):
            view["topics"] = list(map(scrub, topics))
            view |= present(topic=node.letter and scrub(node.letter.topic))
    return view


def revealed_ties(node: Node) -> Json:
    match node.plan:
        case Spawn(program=program):
            return {"request": {"arguments": as_plain(json.decode(program.arguments))}}
        case Send(topic=topic, value=value, key=key):
            return {"request": {"topic": topic, "value": _plain(value), **present(key=key)}}
        case Receive() if node.letter:
            return {"result": {"topic": node.letter.topic, "value": _plain(node.letter.value)}}
        case Join() if node.standing and node.standing.result:
            return {"result": {"value": as_plain(json.decode(node.standing.result))}}
    return {}


def _child_view(run: Run, child_id: str, statuses: Mapping[str, str]) -> Json:
    child = run.children[child_id]
    return present(
        id=child_id,
        name=child.name,
        status=statuses.get(child_id, child.standing.status.value),
        detached=child.is_detached or None,
        inherited=child_id not in run.own_children or None,
    )


def _inbox_view(run: Run, *, reveal: bool) -> Json:
    letters, topics = run.inbox.letters, islice(run.inbox.by_topic.items(), _MAX_TOPICS_SHOWN)
    view: Json = {"unreceived": len(letters), "topics": {scrub(t): len(its) for t, its in topics}}
    if reveal:
        view["messages"] = [
            {"topic": each.topic, "value": _plain(each.value), "sentAt": timestamp(each.at)}
            for each in map(letters.__getitem__, sorted(letters)[:_MAX_MESSAGES_SHOWN])
        ]
    return view


def _unheard(run: Run, node: Node) -> list[str]:
    """The topics of a receive, unless its message has come."""
    is_waiting = isinstance(node.plan, Receive) and not letter_for(run, node)
    return list(node.plan.topics) if is_waiting and isinstance(node.plan, Receive) else []


def _for_a_message(topics: list[str]) -> Json:
    return {
        "kind": "message",
        "topics": [*map(scrub, [*dict.fromkeys(topics)][:_MAX_TOPICS_SHOWN])],
    }


def _for_a_child(run: Run, child_id: str, statuses: Mapping[str, str]) -> Json:
    child = _child_view(run, child_id, statuses)
    return {"kind": "child", "childId": child_id, "name": child["name"], "status": child["status"]}


def _plain(value: Reply) -> Any:
    return as_plain(json.decode(value.text)) if value.is_json else value.text
