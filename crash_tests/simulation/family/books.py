"""An account of each run, kept from its events alone. It shares no code with the core's state."""

from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import json

from melra.core import events as ev
from melra.core.machines.node import NodeStatus
from melra.core.machines.run import ENDED, RunStatus
from melra.core.plan import Receive
from melra.log.projections import updates_of


class Letter(NamedTuple):
    sequence: int
    at: int
    topic: str
    value: str
    by: str


@dataclass(eq=False)
class Account:
    id: str
    created: ev.RunCreated
    status: RunStatus = RunStatus.PLANNED
    result: bytes | None = None
    is_cancelled: bool = False
    is_failing: bool = False
    failure: ev.RunFailing | None = None  # its last
    is_undoing: bool = False
    is_forked: bool = False
    is_closed: bool = False  # its body has returned
    history: int = 0
    inbox: list = field(default_factory=list)
    keys: set = field(default_factory=set)
    children: dict = field(default_factory=dict)  # each with the last that it was told of it
    updates: list = field(default_factory=list)
    # Of the current history, by node
    plans: dict = field(default_factory=dict)
    nodes: dict = field(default_factory=dict)  # each one's last change
    taken: dict = field(default_factory=dict)
    inherited: set = field(default_factory=set)
    precedents: dict = field(default_factory=dict)

    @property
    def role(self):
        return json.decode(self.created.program.arguments)["role"]

    @property
    def has_ended(self):
        return self.status in ENDED

    @property
    def is_detached(self):
        return self.created.launch.is_detached

    @property
    def can_be_retried(self):
        """For certain."""
        is_final = self.is_forked or self.is_undoing or self.is_cancelled
        return self.status is RunStatus.FAILED and not (is_final or self.failure.acted_on)

    def waiting_for_input(self):
        """The plans of the nodes that are."""
        last = self.nodes.items()
        return [self.plans[n] for n, each in last if each.event.status is NodeStatus.AWAITING_INPUT]

    def open_receives(self):
        return [each for each in self.waiting_for_input() if isinstance(each, Receive)]

    def oldest(self, topics):
        return min((each for each in self.inbox if each.topic in topics), default=None)

    def enter(self, record):
        match event := record.event:
            case ev.RunStatusChanged():
                self.status = event.status
            case ev.RunCancelled() | ev.RunAbandoned():
                self.is_cancelled = True
            case ev.RunFailing():
                self.is_failing, self.failure = True, event
            case ev.RunForked():
                self.is_forked = True
            case ev.CompensationBegan():
                self.is_undoing = True
            case ev.RunRetried():
                self.is_failing = self.is_undoing = False
            case ev.GraphClosed():
                self.result, self.is_closed = event.result, True
            case ev.NodeAdded() | ev.NodePrepared():
                self.plans[event.plan.id] = event.plan
            case ev.NodeChanged():
                self.nodes[event.node_id] = record
            case _:
                self._enter_a_tie(record)

    def _enter_a_tie(self, record):
        match event := record.event:
            case ev.ChildSpawned():
                self.children[event.child_id] = ev.ChildChanged(event.child_id, RunStatus.RUNNING)
            case ev.ChildChanged():
                self.children[event.child_id] = event
            case ev.MessageDelivered():
                value = value_of(event.value)
                self.inbox.append(Letter(record.sequence, record.at, event.topic, value, event.by))
                self.keys |= {event.key} - {None}
            case ev.MessageTaken():
                self.taken[event.node_id] = letter = self.oldest([event.topic])
                self.inbox.remove(letter)
            case ev.MessagePutBack():
                self.inbox.append(self.taken.pop(event.node_id))
            case ev.PrecedentNoted():
                self.precedents[event.precedent.id] = event.precedent
            case ev.NodeInherited():
                self._inherit(event.node_id, self.precedents[event.precedent])
            case ev.RunContinued():
                self._begin_again()

    def _inherit(self, node_id, precedent):
        self.inherited |= set() if precedent.step_key else {node_id}
        if letter := precedent.letter:
            self.taken[node_id] = Letter(
                0, letter.at, letter.topic, value_of(letter.value), letter.by
            )
            self.keys |= {letter.key} - {None}

    def _begin_again(self):
        self.history, self.is_closed = self.history + 1, False
        self.children = {c: told for c, told in self.children.items() if told.status not in ENDED}
        for of_a_history in (self.plans, self.nodes, self.taken, self.inherited, self.precedents):
            of_a_history.clear()


class Books(dict):
    """By run."""

    def enter(self, transaction, check=lambda account, record: None):
        """`check` sees each record with the account as it was just before."""
        for run_id, append in transaction.items():
            if isinstance(first := append.records[0].event, ev.RunCreated):
                self[run_id] = Account(run_id, first)
        # Updates first, since a body's end is judged by them.
        for account in self.values():
            if append := transaction.get(updates_of(account.id)):
                account.updates += (each.event for each in append.records)
        for run_id, append in transaction.items():
            for record in append.records if run_id in self else ():
                check(self[run_id], record)
                self[run_id].enter(record)


def events_in(transaction, kind):
    """Each with the id of its stream."""
    return [
        (stream_id, record.event)
        for stream_id, append in transaction.items()
        for record in append.records
        if isinstance(record.event, kind)
    ]


def value_of(reply):
    return json.decode(reply.text) if reply.is_json else reply.text


def told_by(closing):
    """What a body says that it has met, as it ends a history."""
    if closing.successor:
        return json.decode(closing.successor.arguments)["told"]
    return json.decode(closing.result)
