import gc
import os
import signal

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support", "tests.pipeline.world")

from tests.support import postgres  # noqa: E402
from tests.support.machine import Machine  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A shell starts background jobs with Ctrl-C ignored, which all that the tests start would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers():
    # A test that waits for a timer or a process would leave its core idle.
    return (yield) + 1


def pytest_generate_tests(metafunc):
    if (
        metafunc.definition.get_closest_marker("both_stores")
        and "database" in metafunc.fixturenames
    ):
        metafunc.parametrize("database", ["sqlite", "postgres"], indirect=True)


def pytest_collection_finish():
    # Or every full collection would go through all the tests and their modules again.
    gc.freeze()


@pytest.fixture(scope="session")
def cluster():
    if not postgres.programs():
        pytest.skip(postgres.INSTALL)
    with postgres.Cluster() as started:
        yield started


@pytest.fixture
def database(request):
    """Where a machine keeps its store. None is SQLite, in its home."""
    if getattr(request, "param", None) == "postgres":
        return request.getfixturevalue("cluster").new_database()
    return None


@pytest.fixture
def machine(tmp_path, database):
    made = Machine(tmp_path, database)
    yield made
    made.close()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("MELRA_TESTS_FORBID_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skips are forbidden here: {report.longrepr}"
    return report
