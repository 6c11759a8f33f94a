"""Which of the runs that match a filter a command on many runs takes."""

from collections import Counter
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

from melra.api.finding import RunFilter, find_rows
from melra.core.decide.retry import can_be_retried
from melra.core.launching import is_enqueued
from melra.core.machines.node import NodeStatus
from melra.core.machines.run import ENDED, HALTED, RunStatus
from melra.core.plan import Compensation
from melra.core.state import State
from melra.errors import LogDamaged
from melra.log.journal import Journal


class Verb(StrEnum):
    RESUME = "resume"
    RETRY = "retry"
    CANCEL = "cancel"

    @property
    def statuses(self) -> tuple[RunStatus, ...]:
        """Those of the runs to which it may apply."""
        if self is Verb.RETRY:
            return RunStatus.FAILED, RunStatus.PARTIALLY_COMPLETE
        return tuple(status for status in RunStatus if status not in ENDED)

    def applies_to(self, state: State) -> bool:
        run = state.the_run()
        if self is Verb.RETRY:
            return can_be_retried(state)
        if run.has_ended:
            return False
        if self is Verb.RESUME:
            return bool(run.halt) or not is_enqueued(state)
        return not (run.compensating and run.ending is RunStatus.FAILED)


class Match(NamedTuple):
    created_at: int
    id: str
    status: str  # when it was listed


@dataclass
class Selection:
    """It holds ids and no runs, so that its size hardly matters."""

    verb: Verb
    wanted: RunFilter
    matches: list[Match] = field(default_factory=list)  # oldest first
    passed_over: int = 0  # They have one of the verb's statuses, and yet it does not apply.
    undoable: int = 0  # how many have work that a cancel could undo
    has_programs: bool = False

    @property
    def by_status(self) -> dict[str, int]:
        return dict(Counter(match.status for match in self.matches).most_common())

    def still_holds(self, match: Match, state: State) -> bool:
        status = state.the_run().status
        if self.verb is Verb.RESUME and status in HALTED and status != match.status:
            return False  # Whoever agreed to the list did not agree to lift this halt.
        return self.wanted.status in (None, status) and self.verb.applies_to(state)


def select(journal: Journal, verb: Verb, wanted: RunFilter) -> Selection:
    """A damaged run is taken, so that it is reported and not silently left behind."""
    selection, seen = Selection(verb, wanted), set[str]()
    # Asking by status spares loading a store's whole history.
    for status in [wanted.status] if wanted.status else verb.statuses:
        for row in find_rows(journal, replace(wanted, status=str(status))):
            if row.id in seen:  # Its status has changed between two of the lists.
                continue
            seen.add(row.id)
            try:
                _consider(selection, journal.stream(row.id).state)
            except LogDamaged:
                selection.matches.append(Match(row.updated_at, row.id, row.status))
    # The lists are newest first, and many runs may be of one millisecond.
    selection.matches.reverse()
    selection.matches.sort(key=lambda match: match.created_at)
    return selection


def undoable_nodes(state: State) -> list[str]:
    """Those that a cancel would undo, if it were asked to."""
    if state.the_run().ending or state.the_run().has_ended:
        return []
    targets = (
        each.plan.target for each in state.nodes.values() if isinstance(each.plan, Compensation)
    )
    return [name for name in targets if state.nodes[name].status is NodeStatus.VERIFIED_COMPLETE]


def _consider(selection: Selection, state: State) -> None:
    run, wanted = state.run, selection.wanted
    if not (run and wanted.name in (None, run.created.name)):
        return
    if wanted.status not in (None, run.status):
        return
    if not selection.verb.applies_to(state):
        selection.passed_over += run.status in selection.verb.statuses
        return
    selection.matches.append(Match(state.created_at, state.id, str(run.status)))
    selection.undoable += selection.verb is Verb.CANCEL and bool(undoable_nodes(state))
    selection.has_programs |= run.is_program
