"""A long job makes way for other calls.

All work shares one interpreter. A wave of quick nodes keeps it busy, so another call would wait
behind several of them at each of its own steps.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from melra.engine.jobs import Job, Wait

T = TypeVar("T")
# Long enough for a few brief calls, and a few times what a turn of quick nodes takes.
_PAUSE_SECONDS = 0.02
_TURNS_OF_A_SHORT_JOB = 4


def making_way(job: Job[T], calls_so_far: Callable[[], int]) -> Job[T]:
    """A *turn* follows each of the job's waits, and is put off if more calls have come meanwhile.

    What the job has started runs on, and each pause ends in a turn, so it is never starved.
    """
    resume, seen, turns = partial(job.send, None), calls_so_far(), 0
    while True:
        try:
            request = resume()
        except StopIteration as returned:
            value: T = returned.value
            return value
        try:
            resume = partial(job.send, (yield request))
        except BaseException as error:
            resume = partial(job.throw, error)
            continue
        if isinstance(request, Wait):
            before, seen, turns = seen, calls_so_far(), turns + 1
            if seen != before and turns > _TURNS_OF_A_SHORT_JOB:
                yield Wait(None, _PAUSE_SECONDS)
