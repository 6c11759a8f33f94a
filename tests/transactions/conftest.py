import asyncio

import pytest

from tests.pipeline.world import World
from tests.transactions.shop import Shop


@pytest.fixture
def shop(request, machine):
    """On PostgreSQL if the test's id says so."""
    on_postgres = "postgres" in request.node.name
    database = request.getfixturevalue("cluster").new_database() if on_postgres else None
    made = Shop(machine.work, database)
    yield made
    asyncio.run(made.stack.aclose())


@pytest.fixture
def world(machine):
    with machine.open_engine(workspace=machine.work) as engine:
        yield World(engine)
