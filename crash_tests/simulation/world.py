"""The world outside the engine: what really landed, and what the policy says today.

Whoever asks is told the truth, or that it cannot be told.
"""

import errno
from copy import copy
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from crash_tests.simulation.policies import STANCES, USUAL
from crash_tests.simulation.requests import COIN, Summary
from crash_tests.simulation.store import RUN_ID


class Identity(NamedTuple):
    """Which effect an attempt is at, whatever task carries it."""

    node: str
    lane: int
    step: int
    iteration: int

    @classmethod
    def at(cls, state, place):
        node = state.nodes.get(place.node)
        return cls(place.node, place.lane, place.step, node.iteration if node else 1)

    def __str__(self):
        return f"{self.node}[{self.lane}.{self.step}]#{self.iteration}"


@dataclass(eq=False, slots=True)
class Attempt:
    """It is opened by its intent."""

    task_id: str
    identity: Identity
    request: Summary
    process: object = None  # None if a person made it by hand
    key: str | None = None  # its step key, which is all that a step knows of its task
    run_id: str = RUN_ID
    history: int = 0
    sent: bool = False
    landed: bool = False
    over: bool = False
    flawed: bool = False  # it landed, but not as its evidence demands
    runs_on_after: float = inf  # its timeout, if it is on a thread that cannot be stopped
    written_off: bool = False  # a person knows that it landed, and allows another
    is_fenced: bool = False  # the world will refuse it
    intended_at: int = 0  # on the clock's `fastest_ms`
    retried_at: int | None = None
    asked_to_wait_ms: int = 0

    @property
    def is_mutation(self):
        return self.request.is_mutation

    @property
    def is_running(self):
        return self.sent and not self.over

    @property
    def may_be_left(self):
        """Whether its owner may let go while it runs."""
        return self.process.host.clock.monotonic() >= self.runs_on_after

    @property
    def is_void(self):
        return (self.over or self.is_fenced) and not self.landed

    @property
    def may_yet_land(self):
        return not (self.over or self.is_fenced or self.landed)


class World:
    def __init__(self, choices):
        self.attempts = []
        self.surveyed = []  # for each survey before a change, the task that it turned out to be for
        self.retired_sites = set()
        self._choices = choices
        self._held_at_first = {}
        self.take_stance(USUAL)

    def take_stance(self, stance):
        # A copy, as a file that has been read again gives.
        self.stance, self.policy = stance, copy(STANCES[stance])

    def open(self, *fields):
        self.attempts.append(attempt := Attempt(*fields))
        return attempt

    def attempts_of(self, task_id):
        return [each for each in self.attempts if each.task_id == task_id]

    def is_whole(self, task_id):
        return any(each.landed and not each.flawed for each in self.attempts_of(task_id))

    def shows(self, name):
        """Whether that file exists. All the lanes and rounds of a request make the same one."""
        if self._choices.fault(0.08):
            raise OSError(errno.EIO, "it cannot be seen")
        if name == COIN:
            return not self._choices.chance(0.4)
        if name not in self._held_at_first:
            self._held_at_first[name] = self._choices.chance(0.2)
        landed = (each.request.goal for each in self.attempts if each.landed)
        return self._held_at_first[name] or name in landed

    def check(self, attempts, site=None):
        """Whether one of them has landed. None if there is no telling.

        A step's check gives its `site`, and knows nothing of what is on its way from another.
        """
        pending = (each for each in attempts if not (each.over or each.is_fenced))
        if any(site in (None, each.process.site) for each in pending) or self._choices.fault(0.25):
            return None
        return _has_landed(attempts)

    def fence(self, attempts):
        """As `check`, but what has not landed no longer can."""
        if self._choices.fault(0.25):
            return None
        for each in attempts:
            each.is_fenced = not each.landed
        return _has_landed(attempts)


def _has_landed(attempts):
    return any(each.landed and not each.written_off for each in attempts)
