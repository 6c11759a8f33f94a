"""Other runs, which want the same places. They only read, so they never need a person."""

from functools import cache

import melra
from crash_tests.simulation import calls, limits
from crash_tests.simulation.threads import pause, this_process

_STAY_SECONDS = (0, 0.05, 0.6)


@cache
def _visit(mix):
    @melra.read(name=f"rival.limit-{mix}", limit=limits.declared(mix))
    def visit(run_id):
        process = this_process()
        host = process.host
        with calls.reporting():
            host.places.note_call_of(run_id)
        with calls.in_places(mix, run_id, host.log.intended_at[process, run_id]):
            host.choices.next_frame("call")
            pause(host.choices.pick(_STAY_SECONDS))

    return visit


@melra.workflow(name="simulated.rival")
def rival(run_id):
    this_process().host.program.rivals[run_id](run_id)


def draw(choices, mixes):
    """The step that each is to call, by its id."""
    count = choices.weighted({0: 5, 1: 3, 2: 2})
    theirs = [limits.either_way(choices, choices.pick(mixes)) for _ in range(count)]
    return {f"rival-{number}": _visit(mix) for number, mix in enumerate(theirs)}
