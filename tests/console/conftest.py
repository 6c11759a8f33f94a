import pytest

from tests.console.scene import seed
from tests.engine.harness import QuickMachine
from tests.support.browser import chromium
from tests.support.server import HttpServer

WAIT_MS = 30_000


@pytest.fixture
def machine(tmp_path):
    made = QuickMachine(tmp_path)
    yield made
    made.close()


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        from playwright.sync_api import expect

        expect.set_options(timeout=WAIT_MS)
        yield launched


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """A server on a store that tests only look at."""
    machine = QuickMachine(tmp_path_factory.mktemp("scene"))
    tasks = seed(machine)
    server = HttpServer(machine)
    server.tasks = tasks
    yield server
    server.stop()
    machine.close()


@pytest.fixture
def visit(browser):
    """Opens a page. The test fails on any script error, refused content or outside request."""
    contexts, faults = [], []

    def open_page(server, route="/", **options):
        contexts.append(context := browser.new_context(**options))
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog))
        page.on("console", lambda m: "Failed to load resource" in m.text or faults.append(m.text))
        page.on("request", lambda r: r.url.startswith(server.base) or faults.append(r.url))
        page.goto(f"{server.shown['console']}#{route}")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []
