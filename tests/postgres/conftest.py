import pytest

from tests.postgres.hosts import Fleet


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
