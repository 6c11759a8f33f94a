"""Hearing of other processes' appends through LISTEN, so that nobody has to keep asking."""

import threading
import time
from contextlib import closing, suppress

import psycopg

from melra.errors import MelraError
from melra.log.postgres.address import Address
from melra.log.postgres.link import Link

# Behind the notifications, which a lost connection drops and which not every append sends.
POLL_SECONDS = 1.0
_STOP_WITHIN_SECONDS = 0.2


class Listener:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._heard = 0
        self._started = threading.Lock()
        self._stopping = threading.Event()

    def news(self) -> int:
        if self._started.acquire(blocking=False):
            try:
                threading.Thread(target=self._listen, name="melra-listener", daemon=True).start()
            except RuntimeError:  # No thread is to be had for now.
                self._started.release()
        return self._heard + int(time.monotonic() / POLL_SECONDS)

    def close(self) -> None:
        self._stopping.set()

    def _listen(self) -> None:
        with closing(Link(self._address, f'LISTEN "{self._address.schema}"')) as link:
            while not self._stopping.is_set():
                with suppress(MelraError, psycopg.Error):
                    link.connect()
                    self._heard += 1  # for whatever was said while nobody listened
                    while (session := link.session) and not self._stopping.is_set():
                        for _ in session.notifies(timeout=_STOP_WITHIN_SECONDS):
                            self._heard += 1
                link.drop()
                self._stopping.wait(POLL_SECONDS)
