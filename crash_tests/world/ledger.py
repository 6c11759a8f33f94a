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


class Ledger:
    """Each entry is one appending write, so neither a kill nor a rival can tear it."""

    def __init__(self, path):
        self.path = path

    def add(self, entry, *fields):
        with self.path.open("ab", buffering=0) as file:
            file.write("\t".join([entry, *fields]).encode() + b"\n")

    def rows(self, entry):
        lines = (line.split("\t") for line in self.path.read_text().splitlines())
        return [fields for kind, *fields in lines if kind == entry]

    def count(self, entry):
        return Counter(subject for subject, *_ in self.rows(entry))
