"""Callbacks that wait for one thing."""

from collections.abc import Callable

from msgspec import Struct

from melra.engine.jobs import Signal

Listener = Callable[..., object]


class Listeners(dict[Listener, None]):
    """They are called in the order in which they came, so that a simulation can be repeated."""

    def including(self, listener: Listener) -> "_Including":
        return _Including(self, listener)

    def signal(self) -> "_Listening":
        return _Listening(self)

    def notify(self, *news: object) -> None:
        for listener in tuple(self):
            listener(*news)


# These are classes, since a generator's context manager costs several times as much.
class _Including(Struct):
    _listeners: Listeners
    _listener: Listener

    def __enter__(self) -> None:
        self._listeners[self._listener] = None

    def __exit__(self, *error: object) -> None:
        del self._listeners[self._listener]


class _Listening(Signal):
    """Within its context, it is set whenever they are notified."""

    __slots__ = ("_listeners",)

    def __init__(self, listeners: Listeners) -> None:
        self.is_set, self.wake, self._listeners = False, None, listeners

    def __enter__(self) -> Signal:
        self._listeners[self.set] = None
        return self

    def __exit__(self, *error: object) -> None:
        del self._listeners[self.set]
