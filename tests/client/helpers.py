import sys
from contextlib import contextmanager

import anyio
import pytest

from melra import MelraClient, MelraError
from tests.support.machine import MELRA, until


@contextmanager
def fails(code, match=None):
    with pytest.raises(MelraError, match=match) as caught:
        yield caught
    assert caught.value.code == code, caught.value


async def eventually(condition):
    return await anyio.to_thread.run_sync(until, condition)


def spawning(machine):
    """A client of its own server, whose id `machine.pid_of("server")` gives."""
    script = ["-c", 'echo $$ > "$0"; exec "$@"', machine.work / "server.pid"]
    return MelraClient(command="sh", args=[*script, *MELRA, "serve"], env=machine.env)


def running(code, **options):
    """A client of a program that is no server."""
    return MelraClient(command=sys.executable, args=["-S", "-c", code], **options)
