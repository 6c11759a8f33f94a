"""Obeys the orders on stdin, one line of JSON each, and lets go of everything when they end."""

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from typing import Any

from msgspec import json

from melra.effects.computer.driver.desktop import LETTING_GO_SECONDS, Desktop
from melra.errors import MelraError

_LAST_SECONDS = LETTING_GO_SECONDS + 1


def main() -> None:
    # A service manager signals every process. This one stops when the engine does, and tidily.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    # Libraries print warnings to stdout.
    replies = open(os.dup(1), "wb")  # noqa: SIM115
    os.dup2(2, 1)

    orders: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(orders,), daemon=True).start()
    try:
        for line in iter(orders.get, b""):
            replies.write(json.encode(_obey(*json.decode(line))) + b"\n")
            replies.flush()
    finally:
        with suppress(Exception):
            if _connect.cache_info().currsize:
                _connect().let_go()
        os._exit(0)


def _listen(orders: SimpleQueue[bytes]) -> None:
    for line in sys.stdin.buffer:
        orders.put(line)
    orders.put(b"")
    # The main thread may be stuck on a hung display or application, with the engine's locks held.
    time.sleep(_LAST_SECONDS)
    os.killpg(os.getpid(), signal.SIGKILL)


@cache
def _connect() -> Desktop:
    if sys.platform in ("darwin", "win32"):
        from melra.effects.computer.driver.portable import PortableDesktop

        return PortableDesktop()
    from melra.effects.computer.driver.x11 import X11Desktop

    return X11Desktop()


def _obey(order: str, *arguments: Any) -> dict[str, Any]:
    try:
        desktop = _connect()
        with desktop.explaining_errors():
            return {"value": getattr(desktop, order)(*arguments), "fault": None}
    except MelraError as error:
        fault = error.code, error.message
    except Exception as error:
        # A library's own words might quote the character that it was given.
        detail = type(error).__name__ if order in ("write", "check_input") else repr(error)
        fault = "desktop_error", f"the desktop's `{order}` failed: {detail}"
    return {"value": None, "fault": fault}


if __name__ == "__main__":
    main()
