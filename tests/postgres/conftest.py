import pytest

from tests.postgres.hosts import Fleet
from tests.support import postgres


@pytest.fixture(scope="session")
def own_cluster():
    """For the tests that stop a server, or change it for all of its sessions."""
    if not postgres.programs():
        pytest.skip(postgres.INSTALL)
    with postgres.Cluster() as started:
        yield started


@pytest.fixture
def database(cluster):
    return cluster.new_database()


@pytest.fixture
def fleet(tmp_path, database):
    made = Fleet(tmp_path, database)
    yield made
    made.close()


@pytest.fixture
def machine(fleet):
    return fleet.host()


@pytest.fixture
def other(fleet):
    return fleet.host()
