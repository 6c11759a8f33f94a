"""The console keeps up with other processes, large runs, and a server that is replaced."""

from itertools import chain

import pytest
from playwright.sync_api import expect

from tests.support.documents import effect, info, node, typed, undo
from tests.support.server import HttpServer

ASKS = """\
import melra

@melra.workflow
def asks():
    melra.ask("Go on?", name="go", choices=["yes"])
"""


def expect_status(page, name, status):
    expect(page.get_by_role("option", name=name)).to_have_attribute("data-status", status)


def test_statuses_follow_another_process_and_the_copied_command_settles_doubt(visit, machine):
    run_id = machine.plan(
        node("charge", effect("charge", hold=True)), node("ship", info(), "charge")
    )
    page = visit(HttpServer(machine), f"/runs/{run_id}")
    expect_status(page, "ship", "pending")
    driver = machine.start(run_id, "charge")
    expect_status(page, "charge", "running")
    driver.kill()
    driver.wait()
    machine.lose_outcomes("charge")
    page.reload()
    expect_status(page, "charge", "interrupted")
    expect(page.get_by_role("region", name="Interrupted")).to_contain_text(f"resume {run_id}")
    machine.resume(run_id, exit=2)
    expect_status(page, "charge", "recovery_required")

    page.get_by_role("button", name="--as applied").click()
    expect(page.get_by_role("status")).to_have_text("Copied")
    copied = page.evaluate("navigator.clipboard.readText()")
    elsewhere = "export MELRA_HOME=/nowhere MELRA_DATABASE_URL=postgresql:///none; cd /"
    machine.melra(f"{elsewhere}; {copied}", program=["bash", "-c"])
    machine.resume(run_id)
    expect_status(page, "ship", "verified_complete")
    expect(page.locator(".events")).to_contain_text("on the word of")
    assert machine.ledger == ["charge"]


@pytest.mark.long
def test_an_empty_store_says_how_to_begin_and_then_shows_what_comes(visit, machine):
    page = visit(HttpServer(machine))
    expect(page.get_by_text("Nothing has run yet")).to_be_visible()
    machine.task(info())
    expect(page.get_by_text("Nothing needs you")).to_be_visible()


@pytest.mark.long
def test_a_page_says_when_the_server_is_gone_catches_up_and_can_be_signed_out(visit, machine):
    run_id, server = machine.plan(node("look", info())), HttpServer(machine)
    page = visit(server, f"/runs/{run_id}")
    expect(page.get_by_role("option")).to_be_visible()
    server.process.kill()
    expect(page.get_by_role("alert")).to_contain_text("not answering")
    machine.resume(run_id)
    again = HttpServer(machine, "--http", "--port", server.port)
    expect_status(page, "look", "verified_complete")
    expect(page.get_by_role("alert")).to_be_empty()

    again.stop()
    machine.env["MELRA_HTTP_TOKEN"] = "another-token-altogether"
    HttpServer(machine, "--http", "--port", server.port)
    expect(page.get_by_role("alert")).to_contain_text("You are signed out")
    expect(page.get_by_role("option")).to_be_hidden()
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
    page.get_by_label("Server token").fill("another-token-altogether")
    page.keyboard.press("Enter")
    expect_status(page, "look", "verified_complete")


@pytest.mark.long
def test_of_10000_nodes_only_those_in_view_are_drawn_and_any_can_be_found(visit, machine):
    """A chain, a fan, and edges that cross thousands of rows."""
    chain = [typed(f"c{n}", "checkpoint", *{"root", f"c{n - 1}"}) for n in range(1, 5000)]
    fan = [typed(f"f{n}", "checkpoint", "root") for n in range(4999)]
    run_id = machine.plan(node("root", info()), typed("c0", "checkpoint", "root"), *chain, *fan)
    page = visit(HttpServer(machine), f"/runs/{run_id}")
    expect(page.get_by_text("10,000 nodes")).to_be_visible()
    for name in ("c4999", "f4998", "root"):
        page.get_by_role("searchbox").fill(name)
        page.keyboard.press("Enter")
        expect(page.get_by_role("option", name=name)).to_be_in_viewport()
        assert page.locator("*").count() < 1000


def test_a_long_list_is_paged_without_a_gap_and_back_leads_to_the_same_place(visit, machine):
    machine.run(*(node(f"n{n}", info() | {"goal": f"glance {n}"}) for n in range(130)))
    machine.task(info())
    page = visit(HttpServer(machine), "/tasks?search=glance")
    goals, pages = page.locator(".rows strong"), []
    expect(page.get_by_role("button", name="All")).to_have_text("All 130")
    for _ in range(2):
        expect(goals).to_have_count(50)
        pages.append(goals.all_inner_texts())
        page.get_by_role("button", name="Older").click()
        expect(goals.first).not_to_have_text(pages[-1][0])
    pages.append(goals.all_inner_texts())
    assert sorted(chain(*pages)) == sorted(f"glance {n}" for n in range(130))

    goals.last.scroll_into_view_if_needed()
    place = goals.last.bounding_box()
    goals.last.click()
    expect(page.locator("h1")).to_have_text(pages[2][-1])
    page.go_back()
    expect(goals.last).to_be_in_viewport()
    assert (goals.all_inner_texts(), goals.last.bounding_box()) == (pages[2], place)
    page.get_by_role("button", name="Newer").click()
    expect(goals).to_have_text(pages[1])


def test_what_a_search_has_found_follows_the_store(visit, machine):
    asked = machine.run(typed("q", "human_input", prompt="Go on?"), name="asking", exit=4)
    page = visit(HttpServer(machine), "/runs?search=asking")
    expect(page.locator(".rows .badge")).to_have_text("Needs input")
    machine.resume(asked["id"], "--input", "q=yes")
    expect(page.locator(".rows .badge")).to_have_text("Complete")
    expect(page.locator(".chip")).to_have_text(["All 1", "Complete 1"])


@pytest.mark.long
def test_a_page_that_follows_a_pruned_row_gives_way_to_the_newer_one(visit, machine):
    old = machine.run(node("a", info()))["id"]
    machine.melra("log", "prune", "--older-than", "0s")
    machine.plan(node("a", info()))
    page = visit(HttpServer(machine), f"/runs?before={old}")
    expect(page.locator(".rows strong")).to_have_count(1)


def test_a_copied_command_holds_no_control_character_and_means_the_same(visit, machine):
    app = machine.work / "it's\u202e odd" / "asks.py"
    app.parent.mkdir()
    app.write_text(ASKS)
    run_id = machine.melra("workflow", "run", f"{app}:asks", exit=4, input="")["id"]
    page = visit(HttpServer(machine))
    page.get_by_role("button", name="Copy").first.click()
    expect(page.get_by_role("status")).to_have_text("Copied")
    command = page.evaluate("navigator.clipboard.readText()")
    assert command.isprintable()
    assert machine.melra(command, program=["bash", "-c"])["id"] == run_id


@pytest.mark.long
def test_the_overview_shows_five_waits_of_a_kind_and_says_that_there_are_more(visit, machine):
    run = machine.run(*(typed(f"q{n}", "human_input", prompt="Go on?") for n in range(25)), exit=4)
    server = HttpServer(machine)
    page = visit(server)
    expect(page.locator(".wait")).to_have_count(5)
    page.get_by_role("link", name="More like these").click()
    expect(page.locator(".wait")).to_have_count(25)
    details = visit(server, f"/runs/{run['id']}?node=q24").get_by_role("complementary")
    expect(details).to_contain_text("--input q24=ANSWER")


@pytest.mark.long
def test_a_change_that_was_undone_says_so(visit, machine):
    run = machine.run(
        node("a", effect("a")), undo("a"), node("b", effect("b", exit=1), "a"), exit=2
    )
    page = visit(HttpServer(machine), f"/runs/{run['id']}")
    expect(page.get_by_title("a", exact=True)).to_contain_text("Complete · undone")
