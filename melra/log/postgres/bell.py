"""Hearing of other processes' appends through LISTEN, so that nobody has to keep asking."""

import threading
import time
from collections import Counter
from contextlib import closing, suppress
from zlib import crc32

import psycopg

from melra.errors import MelraError
from melra.log.postgres.address import Address
from melra.log.postgres.link import Link

# Behind the notifications, which a lost connection drops and which not every append sends.
POLL_SECONDS = 1.0
_STOP_WITHIN_SECONDS = 0.2
_TONES = 1024


def tone_of(stream: str) -> str:
    """Any role may listen, so a notification names no stream."""
    return str(crc32(stream.encode()) % _TONES)


class Bell:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._rings = Counter[str | None]()
        self._connections = 0
        self._started = threading.Lock()
        self._stopping = threading.Event()

    def news(self, stream: str | None) -> int:
        if self._started.acquire(blocking=False):
            threading.Thread(target=self._listen, name="melra-bell", daemon=True).start()
        rings = self._rings[None if stream is None else tone_of(stream)]
        return rings + self._connections + int(time.monotonic() / POLL_SECONDS)

    def close(self) -> None:
        self._stopping.set()

    def _listen(self) -> None:
        with closing(Link(self._address, f'LISTEN "{self._address.schema}"')) as link:
            while not self._stopping.is_set():
                with suppress(MelraError, psycopg.Error):
                    link.connect()
                    self._connections += 1  # for whatever was said while nobody listened
                    while (session := link.session) and not self._stopping.is_set():
                        for heard in session.notifies(timeout=_STOP_WITHIN_SECONDS):
                            self._rings.update((None, heard.payload))
                link.drop()
                self._stopping.wait(POLL_SECONDS)
