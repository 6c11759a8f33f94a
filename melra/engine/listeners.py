"""Callbacks that wait for one thing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Listener = Callable[[], object]


class Listeners(dict[Listener, None]):
    """They are called in the order in which they came, so that a simulation can be repeated."""

    @contextmanager
    def including(self, listener: Listener) -> Iterator[None]:
        self[listener] = None
        try:
            yield
        finally:
            del self[listener]

    def notify(self) -> None:
        for listener in tuple(self):
            listener()
