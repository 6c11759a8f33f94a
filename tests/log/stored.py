"""A machine's log, opened from the test's own process."""

from contextlib import closing

from melra.engine.settings import Settings
from melra.log.opening import open_journal


def opened(machine):
    return closing(open_journal(Settings.from_environment(machine.env).location))


def frames(machine, stream):
    """The sequence at which each of its rows begins."""
    rows = machine.sql("SELECT sequence FROM events WHERE stream = ? ORDER BY 1", stream)
    return [sequence for (sequence,) in rows]


def frame_holding(machine, stream, event_type):
    """That of the row with the first event of the type."""
    sequence = machine.event_types(stream).index(event_type) + 1
    return max(each for each in frames(machine, stream) if each <= sequence)
