"""Masking hidden values in an event's texts, before it is recorded.

Lists, `watch` and receipts are made from single events, with no run at hand, and a receipt can
never change. So it is done here, once, and the exact words are kept beside the masked ones.
"""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from msgspec import Struct, json
from msgspec.structs import replace

from melra.core import events as ev
from melra.core.compounds import CallCompleted, CallStarted
from melra.core.plan import Call
from melra.core.state import State
from melra.core.values import (
    Assessment,
    Brief,
    Evidence,
    Fault,
    Observation,
)
from melra.engine.options import MAX_CONCURRENCY
from melra.engine.secrets import Mask, Secrets
from melra.log.stream import Stream


class Masker:
    """Call it with the stream's state locked."""

    def __init__(self) -> None:
        self._masks: WeakKeyDictionary[Stream, _Masks] = WeakKeyDictionary()

    def __call__(self, stream: Stream, events: list[ev.Event]) -> list[ev.Event]:
        for number, event in enumerate(events):
            if type(event) is ev.NodeInherited:
                break  # The rest was masked in the run that it comes from.
            if type(event) in _FIELDS and not _is_of_a_step_going_well(stream.state, event):
                events[number] = self._masked(stream, event, events[number - 1])
        return events

    def _masked(self, stream: Stream, event: ev.Event, previous: ev.Event) -> ev.Event:
        parts = {name: part for name in _FIELDS[type(event)] if (part := getattr(event, name))}
        if not parts:
            return event
        masks = self._masks.get(stream)
        if masks is None or not masks.secrets.is_of(stream.state):
            masks = self._masks[stream] = _Masks(Secrets(stream.state))
        # A retry is planned and deferred at once, so the state does not have its task yet.
        is_retry = type(event) is ev.TaskDeferred and type(previous) is ev.TaskPlanned
        if (mask := masks.of(previous if is_retry else event)).hides_nothing():
            return event
        return replace(event, **{name: _BY_FIELD[name](part, mask) for name, part in parts.items()})


class _Masks(Struct):
    secrets: Secrets
    recent: dict[str, Mask] = {}  # by task

    def of(self, event: ev.Event) -> Mask:
        secrets, state = self.secrets, self.secrets.state
        if isinstance(event, ev.NodeEvent):
            return secrets.for_node(state.nodes[event.node_id])
        if not isinstance(event, ev.TaskEvent):
            return secrets.for_run()
        mask = self.recent.pop(event.task_id, None)
        mask = mask or secrets.for_request(*_requests_of(state, event))
        if type(event) not in (ev.TaskSettled, CallCompleted):
            if len(self.recent) >= MAX_CONCURRENCY:
                self.recent.clear()
            self.recent[event.task_id] = mask
        return mask


def _requests_of(state: State, event: ev.TaskEvent) -> tuple[bytes, bytes, str]:
    """Its task's request, the same before it was resolved, and its node."""
    task = event if isinstance(event, ev.TaskPlanned) else state.tasks[event.task_id]
    if task.place is None:
        assert task.request is not None
        return task.request, task.request, ""
    planned = state.request_at(task.place)
    return task.request or planned, planned, task.place.node


def _is_of_a_step_going_well(state: State, event: ev.Event) -> bool:
    """A body's call then shows only its name and words of ours, so nothing need be read."""
    if type(event) is ev.TaskPlanned:
        place = event.place
    elif type(event) is CallCompleted or (
        type(event) is ev.TaskSettled and not (event.error or event.resolved_by)
    ):
        place = state.tasks[event.task_id].place
    else:
        return False
    plan = state.nodes[place.node].plan if place else None
    # Any other request spells out its budget.
    return type(plan) is Call and b'"budget"' not in plan.request


def _brief(brief: Brief, mask: Mask) -> Brief:
    if not (quoted := mask.quoted_by_its_request()):
        return brief
    exact = brief.exact_goal or brief.goal  # A retry's has been masked already.
    return replace(brief, goal=mask(exact), exact_goal=exact, quoted=quoted)


def _fault(fault: Fault, mask: Mask) -> Fault:
    message = mask(fault.message)
    if message == fault.message:
        return fault
    return replace(fault, message=message, exact=fault.revealed().message)


def _assessment(exact: Assessment, mask: Mask) -> Assessment:
    operation, decision = exact.classification, exact.decision
    others = tuple(map(mask, operation.other_targets))
    shown = replace(
        exact,
        classification=replace(operation, target=mask(operation.target), other_targets=others),
        decision=replace(decision, detail=decision.detail and mask(decision.detail)),
    )
    return exact if shown == exact else replace(shown, exact=exact)


def _evidence(item: Evidence, mask: Mask) -> Evidence:
    return replace(item, summary=mask(item.summary), source=item.source and mask(item.source))


def _observation(observation: Observation, mask: Mask) -> Observation:
    result = json.decode(observation.shown)
    texts = {key: mask(value) for key, value in result.items() if isinstance(value, str)}
    if changed := [key for key, text in texts.items() if text != result[key]]:
        hidden = tuple(dict.fromkeys((*observation.hidden, *changed)))
        return Observation(json.encode(result | texts), hidden)
    return observation


_BY_FIELD: dict[str, Callable[[Any, Mask], Any]] = {
    "error": _fault,
    "brief": _brief,
    "assessment": _assessment,
    "observation": _observation,
    "verdict": _evidence,
    "evidence": lambda items, mask: tuple(_evidence(each, mask) for each in items),
    "judgements": lambda asked, mask: tuple(replace(j, question=mask(j.question)) for j in asked),
}
_FIELDS = {
    kind: names
    for kind in ev.BY_TYPE.values()
    if kind is not CallStarted  # It shows only a step's name.
    if (names := [name for name in kind.__struct_fields__ if name in _BY_FIELD])
}
