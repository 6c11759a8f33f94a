import os

import pytest

from tests.client.proxy import Proxy
from tests.support.machine import Machine
from tests.support.server import HttpServer


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    machine = Machine(tmp_path_factory.mktemp("shared"))
    os.mkfifo(machine.work / "silent")
    yield machine
    machine.close()


@pytest.fixture(scope="session")
def server(shared):
    started = HttpServer(shared)
    started.url = started.shown["url"]
    yield started
    started.stop()


@pytest.fixture
def proxy(server):
    with Proxy(server) as made:
        yield made
