"""Compound events: each is stored in place of several that nearly always come together.

A compound takes the sequences of its parts, and leaves the state just as they would. Only `evolve`
and the log know of them. Everything else is given the parts.
"""

from collections.abc import Iterable, Iterator

from melra.core import events as ev
from melra.core.machines.node import NodeStatus
from melra.core.machines.task import TaskStatus
from melra.core.plan import Call
from melra.core.values import (
    Assessment,
    Baseline,
    Brief,
    Classification,
    Decision,
    Evidence,
    Observation,
    Place,
    Strength,
)

# These are part of the stored format.
RETURNED = Evidence("step_returned", True, "it returned", Strength.EXECUTION)
HIDDEN_VALUE = Observation(b'{"value":"[redacted]"}', ("value",))
USUAL_FINDINGS = ((RETURNED,), HIDDEN_VALUE)


class Compound(ev.TaskEvent):
    """Its `type` is short, since it is stored for every step and shown nowhere."""

    node_id: str

    def parts(self, sequence: int) -> tuple[ev.Event, ...]:
        """`sequence` is that of the first."""
        raise NotImplementedError


class CallStarted(Compound):
    """A body's call that needs nobody's approval, from its node to its intent."""

    type = "start"
    size = 3
    request: bytes
    is_mutation: bool
    brief: Brief
    classification: Classification
    decision: Decision
    digest: bytes
    baseline: Baseline | None = None

    def parts(self, sequence: int) -> tuple[ev.Event, ...]:
        assessment = Assessment(self.classification, self.decision, self.digest.hex())
        place = Place(self.node_id)
        return (
            ev.NodeAdded(Call(self.node_id, (), self.request, self.is_mutation)),
            ev.TaskPlanned(self.task_id, self.brief, assessment, place, node_sequence=sequence),
            ev.TaskStarted(self.task_id, self.baseline),
        )


class CallCompleted(Compound):
    """A body's call, or an operation node, that has returned, and whose evidence holds."""

    type = "end"
    size = 2
    receipt_format: int
    result: bytes
    # With neither, they are what nearly every step has: `RETURNED` and `HIDDEN_VALUE`.
    evidence: tuple[Evidence, ...] = ()
    observation: Observation | None = None

    def settlement(self, result: bytes | None) -> ev.TaskSettled:
        found = (self.evidence, self.observation) if self.evidence else USUAL_FINDINGS
        status = TaskStatus.VERIFIED_SUCCESS
        return ev.TaskSettled(self.task_id, status, self.receipt_format, *found, result=result)

    def parts(self, sequence: int) -> tuple[ev.Event, ...]:
        completed = ev.NodeChanged(self.node_id, NodeStatus.VERIFIED_COMPLETE)
        return self.settlement(self.result), completed


def in_parts(records: Iterable[ev.Record]) -> Iterator[ev.Record]:
    """A compound's record has the sequence of its last part."""
    for record in records:
        if isinstance(event := record.event, Compound):
            first = record.sequence - event.size + 1
            for sequence, part in enumerate(event.parts(first), first):
                yield ev.Record(sequence, record.at, part)
        else:
            yield record
