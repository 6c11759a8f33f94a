"""Waiting out a 429."""

import math
import time
from collections.abc import Callable
from datetime import UTC

from melra import notices
from melra.core.values import Fault
from melra.effects.patience import Patience
from melra.evidence.lookup import Result
from melra.evidence.statuses import TOO_MANY_REQUESTS

_POLL_SECONDS = 0.05
_NOTICED_SECONDS = 5
_MAX_DOUBLINGS = 5
_MAX_ROOM_SECONDS = 5


def is_throttled(reply: Result) -> bool:
    return bool(reply["status"] == TOO_MANY_REQUESTS)


def wait_out(
    reply: Result,
    sends: int,
    timeout_ms: int,
    seconds_left: Callable[[], float],
    reason_to_stop: Patience = lambda: None,
) -> Fault | None:
    """None once it may be sent again. A wait that does not fit is not begun."""
    seconds = seconds_to_wait(reply["headers"], sends)
    # A request that the budget cut short would be in doubt, so it needs time of its own.
    room = min(timeout_ms / 1000, max(seconds, 1), _MAX_ROOM_SECONDS)
    ends = time.monotonic() + seconds
    if seconds >= _NOTICED_SECONDS and seconds + room <= seconds_left():
        notices.warn(f"a server answered 429, so a request waits {math.ceil(seconds)} s")
    while not (fault := reason_to_stop()):
        if (left := ends - time.monotonic()) <= 0:
            return None
        if left + room > seconds_left():
            lack = f"a wait of {seconds:,.1f} s does not fit in budget.maxDurationMs"
            return Fault("http_status", f"the server answered 429, and {lack}")
        time.sleep(min(left, _POLL_SECONDS))
    return fault


def seconds_to_wait(headers: dict[str, str], sends: int) -> float:
    backoff = float(1 << min(sends - 1, _MAX_DOUBLINGS))
    asked = headers.get("retry-after", "")
    if asked.replace(".", "", 1).isdecimal():
        seconds = float(asked)
    elif (moment := _moment(asked)) is not None:
        # By the server's own clock, if it shows it.
        seconds = moment - (_moment(headers.get("date", "")) or time.time())
    else:
        return backoff
    # A server that keeps asking for no wait is not hammered.
    return max(seconds, backoff / 32)


def _moment(text: str) -> float | None:
    from email.utils import parsedate_to_datetime

    try:
        moment = parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
