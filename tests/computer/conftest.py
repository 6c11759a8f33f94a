import pytest

from tests.computer.desk import Desk, Panel, leave_the_real_desktop
from tests.effects.bench import bench, machine  # noqa: F401


@pytest.fixture(autouse=True)
def _no_real_desktop(monkeypatch, tmp_path):
    leave_the_real_desktop(monkeypatch, tmp_path)


@pytest.fixture(scope="module")
def shared():
    with Desk() as desk:
        yield desk, Panel(desk)


@pytest.fixture
def desk(shared, monkeypatch):
    return shared[0].enter(monkeypatch)


@pytest.fixture
def panel(shared, desk):
    shared[1].order("reset")
    shared[1].activate()
    return shared[1]


@pytest.fixture
def own_desk(monkeypatch):
    """An empty one, for a test that leaves it changed."""
    with Desk() as desk:
        yield desk.enter(monkeypatch)
