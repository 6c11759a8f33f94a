from contextlib import ExitStack

import pytest

from melra.effects.attempt import Tenant
from tests.browser.rig import Rig
from tests.browser.site import Site
from tests.effects.bench import bench, machine  # noqa: F401


@pytest.fixture(scope="session")
def shared_rig(tmp_path_factory):
    made = Rig(tmp_path_factory.mktemp("browser"))
    yield made
    made.thread.close()


@pytest.fixture
def rig(shared_rig):
    shared_rig.reset()
    return shared_rig


@pytest.fixture
def user(rig):
    """Its session is handed from test to test, since opening one takes most of a second."""
    return rig.visitor(Tenant("regular"))


@pytest.fixture
def newcomer(rig):
    made = rig.visitor()
    yield made
    made.leave()


@pytest.fixture
def rig_with(tmp_path):
    """Makes a browser with other settings."""
    with ExitStack() as stack:

        def make(**settings):
            made = Rig(tmp_path, **settings)
            stack.callback(made.thread.close)
            return made

        yield make


@pytest.fixture
def site():
    made = Site()
    yield made
    made.close()


@pytest.fixture
def other():
    made = Site()
    yield made
    made.close()
