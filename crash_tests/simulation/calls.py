"""A call to the world, by an adapter or a step alike, and the ways in which it can go."""

from contextlib import contextmanager

import melra
from crash_tests.simulation.invariants import Broken
from crash_tests.simulation.requests import TIMEOUT_SECONDS
from crash_tests.simulation.threads import pause, this_process

_SLOW_SECONDS = 2 * TIMEOUT_SECONDS
_RETRY_AFTER_MS = (0, 400, 1500)


class Declined(Exception):
    """It had no effect."""


class Busy(Exception):
    """It had no effect, and is worth another attempt."""


class NoReply(Exception):
    """It may have had its effect."""


_FAILURES = {NoReply: 4, Declined: 3, AttributeError: 1}


def call(key, reason_to_stop=bool, argument=None):
    """Gives the attempt that has landed. Its own end is its effect's, whatever ends it."""
    process = this_process()
    host, choices = process.host, process.host.choices
    with reporting():
        attempt = host.send(process, key)
    request = attempt.request
    choices.next_frame("call")
    fails, heeds_a_stop = choices.fault(0.25), choices.chance(0.7)
    is_slow = choices.fault(0.5 if request.has_timeout or request.limits else 0.1)
    how, lands_anyway = choices.weighted(_FAILURES), choices.chance(0.5)
    if request.is_retried and choices.chance(0.6):
        fails, how = True, Declined
    try:
        with in_places(request.limits, argument, attempt.intended_at):
            pause(_SLOW_SECONDS if is_slow else 0)
            failure = how if fails or (heeds_a_stop and reason_to_stop()) else None
            failure = Declined if attempt.is_fenced else failure
            if failure is None or (failure is not Declined and lands_anyway):
                host.land(attempt)
                pause()
        if failure:
            raise _as_raised(failure, attempt, choices)
        return attempt
    finally:
        if not process.is_dead:
            host.end(attempt)


def _as_raised(failure, attempt, choices):
    if failure is not Declined or not attempt.request.is_retried:
        return failure("it broke")
    if choices.chance(0.5):
        return Busy("it is busy")
    attempt.asked_to_wait_ms = choices.pick(_RETRY_AFTER_MS)
    return melra.Retry(after=attempt.asked_to_wait_ms / 1000)


@contextmanager
def in_places(mix, argument, intended_at):
    process = this_process()
    with reporting():
        visit = process.host.places.enter(process, mix, argument, intended_at)
    try:
        yield
    finally:
        process.host.places.leave(visit)


@contextmanager
def reporting():
    """For code that runs under the product's, which would catch the exception."""
    try:
        yield
    except Broken as broken:
        this_process().host.report(broken)
        pause()  # which it never comes back from
