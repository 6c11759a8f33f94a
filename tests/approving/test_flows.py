"""An operator's main flows, in each browser."""

import pytest
from playwright.sync_api import expect

from tests.approving.conftest import WAIT_MS
from tests.approving.console import Console, ask, button, drive, run_anew, start, status
from tests.support.browser import KINDS, Opener, go_back, launched
from tests.support.documents import effect, typed


@pytest.fixture(scope="module", params=KINDS)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def browser(kind):
    with launched(kind) as it:
        expect.set_options(timeout=WAIT_MS)
        yield it


def heading(page, name):
    return page.get_by_role("heading", name=name, exact=True)


def test_open_signs_in_and_so_does_the_same_link_again_in_that_tab(
    console, visit, kind, tmp_path, monkeypatch
):
    opener, machine = Opener(kind, tmp_path / "browser"), console.machine
    monkeypatch.setattr(machine, "env", machine.env | opener.env)
    link = machine.melra("console", "--open", input="")["link"]
    page = visit(opener.address())
    expect(page.get_by_text("Deciding as")).to_be_visible()
    assert (page.url, list(machine.home.glob("console-*/*"))) == (f"{console.base}/", [])

    page.evaluate("(link) => { document.body.dataset.old = ''; location.href = link }", link)
    expect(page.locator("body:not([data-old])").get_by_text("Deciding as")).to_be_visible()
    expect(page.locator("[role=alert]:not(:empty)")).to_have_count(0)


def test_a_new_tab_is_signed_in_by_an_open_one_or_else_given_a_link(console, visit):
    ask(console.machine, effect("a"))
    page = visit(console.new_link(), "/")
    expect(page.get_by_text("Deciding as")).to_be_visible()
    other = visit(f"{console.base}/#/approvals")
    expect(heading(other, "1 waiting")).to_be_visible()
    for tab in (page, other):
        tab.close()

    stranger = visit(f"{console.base}/#/approvals")
    stranger.get_by_label("Link").fill(console.new_link())
    button(stranger, "Sign in").click()
    expect(heading(stranger, "1 waiting")).to_be_visible()


def test_on_a_phone_one_approves_goes_back_answers_and_resolves(console, visit):
    machine = console.machine
    task_id, doubtful = ask(machine, effect("a")), start(machine, "checkout", exit=2)
    asking = run_anew(
        machine, typed("q", "human_input", prompt="Go on?", choices=["yes", "no"]), exit=4
    )
    page = visit(console.new_link(), "/approvals", width=375, height=700)
    dialog = page.get_by_role("dialog")

    page.locator(".row").click()
    button(page, "Approve").click()
    expect(dialog).to_contain_text("It goes on only when you drive it")
    assert status(machine, task_id) == "planned"
    go_back(page)
    expect(dialog).to_have_count(0)
    expect(page.locator(".row")).to_contain_text("Approved, not yet run")

    page.get_by_role("link", name="Overview").click()
    page.locator(".wait", has_text=asking["id"][:8]).get_by_role("button", name="Answer").click()
    page.get_by_role("radio", name="yes").check()
    button(page, "Answer").click()
    expect(dialog.locator(".outcome .badge")).to_have_text("Complete")
    button(page, "Close").click()

    its_wait = page.locator(".wait", has_text=doubtful[:8])
    its_wait.get_by_role("button", name="Resolve").click()
    expect(dialog).to_contain_text("'ada lovelace'")
    page.get_by_label("It took effect").check()
    page.get_by_label("Result, as JSON").fill('"ch_1"')
    button(page, "Resolve").click()
    expect(its_wait).to_contain_text("Nobody is driving it")
    expect(its_wait).to_contain_text("no worker is running")
    dialog.get_by_role("link", name="Open the run").click()
    expect(page.locator(".heading .badge")).to_have_text("No driver")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    go_back(page)
    expect(heading(page, "Overview")).to_be_visible()
    assert (drive(machine, doubtful)["outputs"], machine.ledger) == ({"result": "ch_1"}, ["charge"])


@pytest.mark.long
def test_open_starts_a_browser_that_comes_in(machine, kind):
    opener = Opener(kind, machine.root / "browser")
    machine.env |= opener.env
    console = Console(machine, "--open")
    with opener.started():
        assert "a browser came in" in console.process.stderr.readline()
