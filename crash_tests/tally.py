"""What a campaign found. Every campaign judges by a record that it keeps outside the engine."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple


class Breach(StrEnum):
    """The values are the report's keys."""

    DUPLICATE = "duplicates"
    FALSE_SUCCESS = "falseSuccesses"
    FALSE_FAILURE = "falseFailures"
    LOST_ACKNOWLEDGEMENT = "lostAcknowledgements"
    FAILED_REBUILD = "failedRebuilds"
    UNLOGGED_EFFECT = "unloggedEffects"  # an effect whose intent the log does not have
    NO_EXIT = "noExits"  # a run that neither ends nor waits on something with a way out
    BROKEN_RULE = "brokenRules"  # any other promise, or an error that nobody meant


class Violation(NamedTuple):
    breach: Breach
    detail: str  # what happened, and how to make it happen again


@dataclass
class Tally:
    trials: int = 0  # each is either completed, parked, or stopped by a violation
    crash_points: int = 0  # faults that really struck: kills, cuts, errors or freezes
    completed: int = 0  # ended with no help from a person in settling doubt
    parks: Counter = field(default_factory=Counter)  # trials that parked, by a short reason
    violations: list[Violation] = field(default_factory=list)

    @property
    def parked(self):
        return self.parks.total()

    def count(self, breach):
        return sum(each.breach is breach for each in self.violations)

    def __add__(self, other):
        return Tally(*(mine + vars(other)[name] for name, mine in vars(self).items()))
