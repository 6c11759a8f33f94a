import pytest

from tests.approving.console import Console
from tests.engine.harness import QuickMachine
from tests.support.browser import chromium

WAIT_MS = 30_000


@pytest.fixture
def machine(tmp_path):
    made = QuickMachine(tmp_path)
    yield made
    made.close()


@pytest.fixture(scope="package")
def _shared(tmp_path_factory):
    machine = QuickMachine(tmp_path_factory.mktemp("shared"))
    machine.home.mkdir(0o700)  # or `new_link` would have to wait for the console to notice one
    console = Console(machine).enter()
    yield console
    console.stop()
    machine.close()


@pytest.fixture
def console(_shared):
    """One that is signed in to, and shared to save its start-up. Nothing waits in it at first."""
    yield _shared
    for task in _shared.post("approvals/list")["tasks"]:
        _shared.verdict(task, "reject")
    (_shared.machine.work / "ledger").unlink(missing_ok=True)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        from playwright.sync_api import expect

        expect.set_options(timeout=WAIT_MS)
        yield launched


@pytest.fixture
def context(browser):
    with browser.new_context() as made:
        yield made


@pytest.fixture
def visit(context):
    """Opens a tab. The test fails on any script error, refused content or dialog in it."""
    faults = []

    def open_tab(address, route=None, **viewport):
        page = context.new_page()
        if viewport:
            page.set_viewport_size(viewport)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog))
        page.on("console", lambda m: "Failed to load resource" in m.text or faults.append(m.text))
        page.goto(address)
        if route:
            page.get_by_text("Deciding as").wait_for()
            page.evaluate("(route) => { location.hash = route }", route)
        return page

    yield open_tab
    assert faults == []
