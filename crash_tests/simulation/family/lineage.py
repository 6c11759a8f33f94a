"""Nothing is done twice across forks and histories, unless a fork was told to repeat it.

What is done is known by the label of its line, whatever run, history or node does it.
"""

from typing import NamedTuple

from msgspec import json

from crash_tests.simulation.family.books import events_in, value_of
from crash_tests.simulation.invariants import demand
from crash_tests.simulation.requests import IDEMPOTENT, READ
from crash_tests.tally import Breach
from melra.core import events as ev
from melra.core.plan import Compensation, Spawn
from melra.pipeline.records import recorded_call

_RULE = Breach.BROKEN_RULE


class Deed(NamedTuple):
    line: str  # of descent. A child that is spawned a second time, on request, begins another
    label: str
    is_undo: bool = False


class Lineage:
    def __init__(self, books):
        self._books = books
        self._lines = {}  # by run
        self._done = set()  # spawns and sends

    def check_record(self, account, record):
        its_plan = account.plans.get(getattr(event := record.event, "node_id", None))
        if isinstance(event, ev.ChildSpawned):
            self._note(account, its_plan, json.decode(its_plan.program.arguments)["role"])
        elif isinstance(event, ev.MessageSent):
            self._note(account, its_plan, value_of(its_plan.value))

    def check_transaction(self, transaction):
        for run_id, created in events_in(transaction, ev.RunCreated):
            if created.fork:
                _check_fork(self._books[created.fork.run_id], self._books[run_id])

    def deed_of(self, attempt):
        account = self._books[attempt.run_id]
        its_plan = account.plans[attempt.identity.node]
        if is_undo := isinstance(its_plan, Compensation):
            its_plan = account.plans[its_plan.target]
        argument = recorded_call(its_plan.request)[1].get("argument", its_plan.id)
        return Deed(self._line_of(account), argument.split()[-1], is_undo)

    def check_attempt(self, attempt, deeds):
        """As it is sent. `deeds` has that of every attempt so far."""
        deed, here = deeds[attempt], (attempt.run_id, attempt.history)
        is_idempotent = attempt.request.kind == IDEMPOTENT
        for other, its in deeds.items():
            if other.key == attempt.key and (other.run_id, other.history) != here:
                # A fork makes an idempotent change again under the key that may have landed.
                is_meant = is_idempotent and its == deed
                demand(is_meant, Breach.DUPLICATE, f"{deed.label} has the step key of {its.label}")
        if deed.is_undo:
            done = _landed(deeds, deed._replace(is_undo=False))
            demand(here in done, _RULE, f"{attempt.run_id} undoes {deed.label}, which it never did")
        elif attempt.request.kind != READ and not attempt.is_fenced:
            if _repeats(self._books[attempt.run_id], attempt.identity.node):
                return
            undone = _landed(deeds, deed._replace(is_undo=True))
            others = [each for each, its in deeds.items() if its == deed and each is not attempt]
            if is_idempotent and any(e.key == attempt.key and e.run_id != here[0] for e in others):
                return
            for other in others:
                there = other.run_id, other.history
                stands = not (other.is_void or other.written_off or there in (here, *undone))
                said = f"{deed.label} is sent by {attempt.run_id}, as it was by {other.run_id}"
                demand(not stands, Breach.DUPLICATE, said)

    def _line_of(self, account):
        if fork := account.created.fork:
            return self._line_of(self._books[fork.run_id])
        return self._lines.get(account.id, "")

    def _note(self, account, its_plan, label):
        deed, is_asked = Deed(self._line_of(account), label), _repeats(account, its_plan.id)
        is_new = deed not in self._done
        demand(is_new or is_asked, Breach.DUPLICATE, f"{account.id} does {label} a second time")
        self._done.add(deed)
        if isinstance(its_plan, Spawn):
            self._lines[its_plan.child_id] = deed.line if is_new else its_plan.child_id


def _repeats(account, node_id):
    fork = account.created.fork
    return bool(fork) and node_id in fork.repeat and not account.history


def _landed(deeds, deed):
    """The histories in which it did."""
    return {
        (each.run_id, each.history) for each, its in deeds.items() if its == deed and each.landed
    }


def _check_fork(source, fork):
    demand(source.has_ended, _RULE, f"{source.id} was forked while it was {source.status}")
    # A child that is spawned again sends its own messages.
    repeated = (source.plans.get(each) for each in fork.created.fork.repeat)
    anew = {f"run:{each.child_id}" for each in repeated if isinstance(each, Spawn)}
    inherited = {each.value for each in fork.taken.values()}
    theirs = [each for each in (*source.taken.values(), *source.inbox) if each.by not in anew]
    # Those that the source had inherited have no sequence, and come first.
    theirs.sort(key=lambda each: each.sequence)
    owed = [each.value for each in theirs if each.value not in inherited]
    ours = [each.value for each in fork.inbox]
    demand(owed == ours, _RULE, f"{fork.id} has the messages {ours}, and its source {owed}")
