"""What steps act on in these tests, and ways to watch them do it."""

from contextlib import contextmanager
from functools import partial

import anyio
from anyio.from_thread import start_blocking_portal

import melra
from melra.loops import in_thread
from tests.support.machine import until

PATIENCE = 30
# How long a test of a known fault waits for what is not going to happen.
BRIEFLY = 1.5


class Declined(Exception):
    pass


class World:
    """Counts effects, and holds a step until the test lets it go."""

    def __init__(self):
        self.calls = []
        self._released = set()
        self._open = False

    def do(self, name):
        self.calls.append(name)
        return name

    def hold(self, name):
        self.do(name)
        until(lambda: self._open or name in self._released)
        return name

    async def hold_async(self, name):
        self.do(name)
        await eventually(lambda: self._open or name in self._released)
        return name

    def reached(self, *names):
        until(lambda: set(names) <= set(self.calls), PATIENCE)

    def release(self, *names):
        self._released.update(names)

    def release_all(self):
        self._open = True


async def eventually(condition):
    with anyio.fail_after(PATIENCE):
        while not (value := condition()):
            await anyio.sleep(0.005)
    return value


def meanwhile(function, *args, **kwargs):
    """A future for the call, which is made on another thread."""
    return in_thread(partial(function, *args, **kwargs))


def task_of(run):
    (wait,) = run.waiting
    return wait.task_id


def is_closed(engine):
    try:
        engine.runs()
    except melra.UsageError:
        return True
    return False


class _Awaiting:
    def __init__(self, portal, target):
        self._portal, self._target = portal, target

    def __getattr__(self, name):
        def call(*args, **kwargs):
            value = self._portal.call(partial(getattr(self._target, name), *args, **kwargs))
            is_handle = isinstance(value, melra.AsyncHandle)
            return _Awaiting(self._portal, value) if is_handle else value

        return call


@contextmanager
def awaited_engine(machine, backend="asyncio"):
    """An `AsyncEngine` on a loop of its own, whose methods are awaited when they are called."""
    with (
        start_blocking_portal(backend) as portal,
        portal.wrap_async_context_manager(machine.open_engine(melra.AsyncEngine)) as engine,
    ):
        yield _Awaiting(portal, engine)
