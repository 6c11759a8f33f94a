"""A call to the world, by an adapter or a step alike, and the ways in which it can go."""

from crash_tests.simulation.requests import TIMEOUT_SECONDS
from crash_tests.simulation.threads import pause, this_process

_SLOW_SECONDS = 2 * TIMEOUT_SECONDS


class Declined(Exception):
    """It had no effect."""


class NoReply(Exception):
    """It may have had its effect."""


_FAILURES = {NoReply: 4, Declined: 3, AttributeError: 1}


def call(key, reason_to_stop=bool):
    """Gives the attempt that has landed. Its own end is its effect's, whatever ends it."""
    process = this_process()
    host, choices = process.host, process.host.choices
    attempt = host.send(process, key)
    choices.next_frame("call")
    fails, heeds_a_stop = choices.fault(0.25), choices.chance(0.7)
    is_slow = choices.fault(0.5 if attempt.request.has_timeout else 0.1)
    how, lands_anyway = choices.weighted(_FAILURES), choices.chance(0.5)
    try:
        pause(_SLOW_SECONDS if is_slow else 0)
        failure = how if fails or (heeds_a_stop and reason_to_stop()) else None
        if failure is None or (failure is not Declined and lands_anyway):
            host.land(attempt)
            pause()
        if failure:
            raise failure("it broke")
        return attempt
    finally:
        if not process.is_dead:
            host.end(attempt)
