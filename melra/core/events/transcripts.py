"""The event of a stream's transcripts: what its attempts have logged, and their tracebacks."""

from melra.core.events.store import StoreEvent
from melra.core.values import Value

# Beside the names of the levels of `logging`.
TRACEBACK, NOTE = "traceback", "note"


class Line(Value):
    at: int
    level: str
    logger: str
    text: str  # exact, but for secrets. Hidden values are masked as it is read
    hidden: tuple[tuple[int, int], ...] = ()  # where it quotes one that the run does not store


class Speaker(Value):
    """An attempt, or its check. With no task, it is the run's body."""

    history: int
    task_id: str | None = None
    node_id: str | None = None
    attempt: int | None = None
    is_check: bool = False


class Logged(StoreEvent):
    type = "attempt.logged"
    epoch: int  # these two put each line after the last, so that none is stored twice
    serial: int
    speaker: Speaker
    line: Line
