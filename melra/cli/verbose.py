"""`-v`: one redacted line on stderr for each event that this process commits."""

import sys
from typing import TextIO, cast

from melra.api.views.events import event_data
from melra.cli.text import silence
from melra.engine.boundaries import Boundary, Crossing, Observer


def log_to_stderr() -> Observer:
    import structlog

    logger = structlog.wrap_logger(
        structlog.WriteLogger(cast("TextIO", _Stderr())),
        processors=[
            structlog.processors.TimeStamper(fmt="iso"),
            # Values are written with repr, so that no text in them reaches the terminal as it is.
            structlog.processors.KeyValueRenderer(key_order=["timestamp", "event", "stream"]),
        ],
    )

    def observe(crossing: Crossing) -> None:
        stream_id = crossing.stream_id
        for record in crossing.records if crossing.boundary is Boundary.AFTER_COMMIT else ():
            data = event_data(record.event)
            try:
                logger.info(record.event.type, stream=stream_id, sequence=record.sequence, **data)
            except OSError:
                # A closed stderr must not come between an intent and its effect.
                silence(sys.stderr)

    return observe


class _Stderr:
    """A logger keeps the `write` that it is given, and live progress replaces that of stderr."""

    def write(self, text: str) -> None:
        sys.stderr.write(text)

    def flush(self) -> None:
        sys.stderr.flush()
