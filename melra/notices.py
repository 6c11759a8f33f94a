"""Telling the host program what no call of its own would, through its own `logging` handlers."""

import logging
from contextlib import suppress
from functools import cache
from typing import Any


def warn(message: str, **fields: Any) -> None:
    """`fields` become attributes of the record, for handlers that write structured logs."""
    _log(logging.WARNING, message, fields)


def error(message: str, **fields: Any) -> None:
    _log(logging.ERROR, message, fields)


def _log(level: int, message: str, fields: dict[str, Any]) -> None:
    with suppress(OSError):  # With no descriptor to be had, the import fails.
        _logger().log(level, f"melra: {message}", **fields)


@cache
def _logger() -> Any:
    import structlog  # It is slow to import, and most programs never need it.

    # Wrapped, so that the host's own structlog configuration is neither used nor changed.
    return structlog.wrap_logger(
        logging.getLogger("melra"),
        processors=[structlog.stdlib.render_to_log_kwargs],
        wrapper_class=structlog.stdlib.BoundLogger,
    )
