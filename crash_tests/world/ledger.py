"""What really happened, as told by those to whom it happened. The engine never writes here."""

from collections import Counter
from enum import StrEnum


class Entry(StrEnum):
    BEGUN = "begun"  # effect
    LANDED = "landed"  # effect
    PLANNED = "planned"  # run
    APPROVED = "approved"  # task
    ANSWERED = "answered"  # node
    JUDGED = "judged"  # task
    RESOLVED = "resolved"  # task
    CANCELLED = "cancelled"  # run
    PARKED = "parked"  # task, reason
    REFUSED = "refused"  # effect
    ENTERED = "entered"  # effect, process
    LEFT = "left"  # effect, process
    KILLED = "killed"  # process
    METERED = "metered"  # effect, when it asked for a place, when it was called


class Ledger:
    """Each entry is one appending write, so neither a kill nor a rival can tear it."""

    def __init__(self, path):
        self.path = path

    def add(self, entry, *fields):
        with self.path.open("ab", buffering=0) as file:
            file.write("\t".join([entry, *fields]).encode() + b"\n")

    def lines(self):
        return [line.split("\t") for line in self.path.read_text().splitlines()]

    def rows(self, entry):
        return [fields for kind, *fields in self.lines() if kind == entry]

    def count(self, entry):
        return Counter(subject for subject, *_ in self.rows(entry))
