"""A fork's relatives: the run that it comes from, that run's other forks, and theirs.

They share one past, so none may repeat what another has done. Only one is driven at a time, and
each begins a drive by taking in what the others have done since its last.
"""

from collections.abc import Iterator
from shlex import quote

from melra.core import precedents
from melra.core.commands import NotePrecedent
from melra.core.state import State
from melra.engine.jobs import Job
from melra.engine.owner import Owner
from melra.errors import Refused
from melra.log.histories import ended_histories
from melra.log.journal import Journal
from melra.log.paging import paged


def relatives_of(journal: Journal, state: State) -> Iterator[State]:
    """Each in the history that it shares: a fork's first is the last of its source."""
    seen, left = {state.id}, [state]
    while left:
        run = left.pop().the_run()
        source = run.created.fork.run_id if run.created.fork and not run.history else None
        for name in (*reversed(run.forks), *filter(None, [source])):
            if name in seen or not (its := journal.stream(name).state).run:
                continue
            if name != source:
                its = next(ended_histories(journal.keys, paged(journal.read), its), its)
            seen.add(name)
            left.append(its)
            yield its


def catch_up_with_relatives(owner: Owner) -> Job[None]:
    """After its claim, so that of two which begin together, at least one sees the other."""
    journal, state = owner.runtime.journal, owner.stream.state
    if state.the_run().ending or state.the_run().history:
        return
    relatives = [*relatives_of(journal, state)]
    for other in relatives:
        # An owner on another host may only be cut off, but its next intent would be refused.
        is_driven = other.owner and journal.leases.is_alive(other.owner, other.id)
        if (is_driven and not other.the_run().successor) or precedents.unsettled_change(other):
            raise Refused(
                "fork_in_use",
                f"run {other.id} shares the past of {state.id}, and may be making the same change. "
                f"Resume this one once that has stopped, and any doubt there is settled; see "
                f"`melra workflow inspect {quote(other.id)}`",
            )
    with owner.locked as state:
        news = precedents.new_precedents(state, relatives)
    if news:
        yield owner.commit(*map(NotePrecedent, news))
