"""A message is delivered once and received once, in order. An update is stored once."""

from msgspec import json

from crash_tests.simulation.family.books import events_in, told_by, value_of
from crash_tests.simulation.invariants import demand
from crash_tests.tally import Breach
from melra.core import events as ev
from melra.core.decide.nodes import TIMED_OUT
from melra.core.machines.node import NodeStatus
from melra.core.plan import Receive, Send

_RULE = Breach.BROKEN_RULE
_BY_A_RUN = "run:"


class Mail:
    """For one transaction."""

    def __init__(self, books):
        self._books = books
        self._posted, self._done = {}, []

    def check_record(self, account, record):
        its_plan = account.plans.get(getattr(event := record.event, "node_id", None))
        match event:
            case ev.MessageDelivered():
                is_new = event.key not in account.keys
                demand(is_new, Breach.DUPLICATE, f"the key {event.key} was delivered twice")
                demand(not account.has_ended, _RULE, f"{account.id} has ended, and got a message")
            case ev.MessageSent():
                self._posted[account.id, its_plan.id] = its_plan
            case ev.MessageTaken():
                oldest = account.oldest(its_plan.topics)
                in_order = oldest and oldest.topic == event.topic
                demand(in_order, _RULE, f"{its_plan.id} did not take the oldest message")
                demand(its_plan.id not in account.taken, _RULE, f"{its_plan.id} took a second")
            case ev.NodeFaulted() if isinstance(its_plan, Receive) and event.error == TIMED_OUT:
                _check_timeout(account, its_plan)
            case ev.NodeChanged(status=NodeStatus.VERIFIED_COMPLETE) if isinstance(its_plan, Send):
                self._done += [(account.id, its_plan)] * (its_plan.id not in account.inherited)
            case ev.GraphClosed():
                _check_telling(account, told_by(event))

    def check_transaction(self, transaction):
        # What a new fork is given is a copy, which `lineage` judges.
        new = {run_id for run_id, _ in events_in(transaction, ev.RunCreated)}
        sent = [
            (each.to, _BY_A_RUN + run_id, each.topic, each.value.text)
            for (run_id, _), each in self._posted.items()
        ]
        delivered = [
            (run_id, event.by, event.topic, event.value.text)
            for run_id, event in events_in(transaction, ev.MessageDelivered)
            if event.by.startswith(_BY_A_RUN)
            and not (run_id in new and self._books[run_id].created.fork)
        ]
        together = sorted(sent) == sorted(delivered)
        demand(together, _RULE, "a message is not delivered in the commit that says that it is")
        for run_id, its_plan in self._done:
            is_sent = (run_id, its_plan.id) in self._posted
            is_repeat = its_plan.to in self._books and its_plan.key in self._books[its_plan.to].keys
            said = f"{its_plan.id} of {run_id} is done, and nothing was delivered"
            demand(is_sent or is_repeat, Breach.FALSE_SUCCESS, said)
        for account in self._books.values():
            values = [each.value for each in account.updates]
            once = len(values) == len(set(values))
            demand(once, Breach.DUPLICATE, f"an update of {account.id} is stored twice")


def check_inbox(account, state):
    held = [(each.sequence, value_of(each.value)) for each in state.run.inbox.letters.values()]
    owed = [(each.sequence, each.value) for each in account.inbox]
    said = f"the inbox of {account.id} is not what was delivered less what was received"
    demand(sorted(held) == sorted(owed), _RULE, said)


def _check_timeout(account, receive):
    oldest, began = account.oldest(receive.topics), account.nodes[receive.id]
    came_in_time = oldest and oldest.at <= began.at + receive.timeout_ms
    demand(not came_in_time, _RULE, f"{receive.id} timed out with its message in the inbox")


def _check_telling(account, told):
    taken = sorted(each.value for each in account.taken.values())
    said = f"the body of {account.id} got {told['messages']}, and its inbox gave up {taken}"
    demand(sorted(told["messages"]) == taken, _RULE, said)
    stored = [
        json.decode(each.value)
        for each in account.updates
        if each.topic == "body" and each.history == account.history
    ]
    said = f"the body of {account.id} emitted {told['updates']}, and {stored} are stored"
    demand(stored == told["updates"], _RULE, said)
