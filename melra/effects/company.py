"""Keeping a process's file changes in step, so that they come to their syncs together.

Left alone they drift apart, and each finds nobody to share with. This only saves syncs: no promise
rests on it. A change that is alone never waits, and one that is late holds up the others once.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_PATIENCE_SECONDS = 0.01


class Company:
    """A member is known by a ticket until it has a thread, and then by that."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._gone_on = threading.Condition()
        self._awaited: set[object] = set()
        self._arrived: set[object] = set()

    def expect(self, ticket: object) -> None:
        """For a change whose intent is about to be committed."""
        with self._gone_on:
            self._awaited.add(ticket)

    @contextmanager
    def joined(self, ticket: object) -> Iterator[None]:
        with self._gone_on:
            self._awaited.discard(ticket)
            self._awaited.add(threading.get_ident())
        try:
            yield
        finally:
            with self._gone_on:
                self._awaited.discard(threading.get_ident())
                if not self._awaited:
                    self._go_on()

    def wait_for_the_rest(self) -> None:
        """Returns once every other member has come here too, has left, or is late."""
        with self._gone_on:
            self._awaited.discard(threading.get_ident())
            (ours := self._arrived).add(threading.get_ident())
            if self._awaited:
                self._gone_on.wait(_PATIENCE_SECONDS)
            if ours is self._arrived:
                self._go_on()

    def _go_on(self) -> None:
        self._awaited, self._arrived = self._arrived, set()
        self._gone_on.notify_all()


COMPANY = Company()
os.register_at_fork(after_in_child=COMPANY.reset)
