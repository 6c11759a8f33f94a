"""A run's page: maps, calls that overlap, the timeline and relatives."""

import re
from itertools import pairwise
from unittest.mock import patch
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.console import shop
from tests.engine.harness import QuickMachine
from tests.support.browser import launched
from tests.support.documents import info, node
from tests.support.server import HttpServer

ODD_ITEM = "charge#1[B%207%2F%3Cb%3E%E2%80%AE]"
PHONE = {"width": 360, "height": 700}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    machine = QuickMachine(tmp_path_factory.mktemp("shop"))
    shop.seed_runs(machine)
    server = HttpServer(machine)
    server.machine = machine
    yield server
    server.stop()
    machine.close()


@pytest.fixture(
    scope="module", params=["chromium", pytest.param("firefox", marks=pytest.mark.long)]
)
def browser(request):
    with launched(request.param) as its_browser:
        expect.set_options(timeout=30_000)
        yield its_browser


def at(run_id, route, part_id, rest=""):
    return f"workflows/{run_id}/{route}/{quote(part_id, safe='')}{rest}"


def names(page):
    return [part["name"] for part in page["parts"]]


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def test_a_map_is_one_part_with_counts_and_so_is_what_undoes_it(store):
    outline = store.get("workflows/close_day/outline")
    assert {part["id"]: part.get("counts") for part in outline["parts"]} == {
        "load_orders#1": None,
        "charge#1": {"verified_complete": 24, "failed": 2},
        "charge#1:undo": {"pending": 26},
        "ship#1": {"verified_complete": 2},
        "audit#1": None,
        "send": None,
    }
    assert sorted(outline["edges"]) == [
        ["audit#1", "send", "then"],
        ["charge#1", "charge#1:undo", "undoneBy"],
        ["charge#1", "ship#1", "then"],
        ["load_orders#1", "charge#1", "then"],
        ["ship#1", "audit#1", "then"],
    ]


def test_calls_that_overlap_stand_side_by_side(store):
    edges = store.get("workflows/overlaps/outline")["edges"]
    gathered = [f"fetch#{n}" for n in (2, 3, 4)]
    lines = [["fetch#5", f"twice#{n}/fetch#1", f"twice#{n}/fetch#2", "fetch#6"] for n in (1, 2)]
    lines += [["fetch#1", each, "fetch#5"] for each in gathered]
    assert {(a, b) for a, b, _ in edges} == {pair for line in lines for pair in pairwise(line)}


def test_no_call_follows_one_in_the_middle_of_another_workflow(store):
    outline = store.get("workflows/staggered/outline")
    assert "meet#1" in [part["id"] for part in outline["parts"]]
    assert outline["edges"] == [["lingers#1/fetch#1", "lingers#1/meet#1", "then"]]


def test_items_are_listed_with_the_failed_first_and_are_filtered_and_paged(store):
    items = at("close_day", "nodes", "charge#1", "/items")
    first, last = store.get(items), store.get(items, offset=999)
    assert (set(names(first)[:2]), first["total"]) == ({"A-13", "A-22"}, 26)
    assert "the card was declined" in first["parts"][0]["error"]
    assert len({*names(first), *names(last)}) == 26
    assert names(store.get(items, status="failed", search="a-2")) == ["A-22"]
    undoing = store.get(at("close_day", "nodes", f"{ODD_ITEM}:undo"))
    assert undoing["holders"] == ["charge#1:undo"]
    assert names(store.get(at("close_day", "nodes", "ship#1[us]", "/items"))) == [
        "weigh#1",
        "quote#1",
    ]


def test_a_for_each_opens_too_and_names_no_item_by_its_value(store):
    items = store.get(at("files", "nodes", "read", "/items"))
    assert [(part["name"], part["status"]) for part in items["parts"]] == [
        ("item 2", "failed"),
        ("item 3", "pending"),
        ("item 0", "verified_complete"),
        ("item 1", "verified_complete"),
    ]
    assert "missing-from-the-disk" not in str(items)
    (task,) = store.get(at("files", "nodes", "read[2]"))["tasks"]
    assert task["status"] == "failed"


def test_the_timeline_tells_attempts_and_waits_apart(store):
    def kinds(page):
        spans = {part["name"]: [span["kind"] for span in part["spans"]] for part in page["parts"]}
        return {name: [kind for kind in its if kind != "turn"] for name, its in spans.items()}

    around = store.get(at("close_day", "timeline/around", "ship#1[us]/quote#1"))
    assert kinds(around) == {"weigh#1": ["attempt"], "quote#1": ["failure", "backoff", "attempt"]}
    whole = store.get("workflows/close_day/timeline", order="duration")
    assert (kinds(whole)["send"], kinds(whole)["charge#1:undo"]) == (["answer"], [])
    assert names(whole)[-1] == "charge#1:undo"
    later = store.get(at("close_day", "timeline/around", ODD_ITEM), order="start", limit=2)
    assert later["offset"] > 0
    assert ODD_ITEM in [part["id"] for part in later["parts"]]


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        (at("close_day", "nodes", "charge#1", "/arguments"), 404, "use one of"),
        (at("close_day", "nodes", "charge#1[nobody]"), 404, "has no node"),
        (at("files", "nodes", "read[4]"), 404, "has no node"),
        ("workflows/close_day/timeline?order=strat", 400, "start"),
        ("workflows/close_day/timeline?status=faild", 400, "failed"),
        ("workflows/close_day/timeline?limit=101", 400, "from 1 to 100"),
    ],
)
def test_what_cannot_be_given_is_refused_with_the_reason(store, path, status, words):
    answer = store.http.get(f"/api/{path}")
    assert answer.status_code == status
    assert words in answer.json()["error"]["message"]


def test_a_run_of_another_workspace_is_not_found(store, tmp_path):
    document = store.machine.save({"name": "theirs", "nodes": [node("a", info())]})
    with patch.dict(store.machine.env, MELRA_WORKSPACE=str(tmp_path)):
        store.machine.melra("workflow", "run", document, "--id", "theirs")
    for route in ("outline", "find", "history", "timeline", "nodes/a", "nodes/a/items"):
        error = store.http.get(f"/api/workflows/theirs/{route}").json()["error"]
        assert error["code"] == "workflow_not_found", route


def test_a_map_opens_and_the_keyboard_goes_into_it_and_back(visit, store):
    page = visit(store, "/runs/close_day?node=charge%231")
    details, items = page.get_by_role("complementary"), region(page, "Items")
    expect(page.get_by_role("option")).to_have_count(6)
    expect(page.get_by_role("option", selected=True)).to_contain_text("2 failed · 24 complete")
    expect(items.get_by_role("listitem").first).to_contain_text("the card was declined")
    items.get_by_role("button", name="Next").click()
    expect(items).to_contain_text("21 to 26 of 26")
    items.get_by_label("Filter by key").fill("b 7/")
    odd = items.get_by_role("listitem").get_by_role("button")
    expect(odd.locator("strong")).to_have_text([r"B 7/<b>\u202e"])
    odd.press("Enter")
    expect(details.get_by_role("heading", name=ODD_ITEM)).to_be_visible()
    expect(details).to_contain_text("--reveal")
    expect(page.get_by_role("option", selected=True)).to_contain_text("26 items")
    details.get_by_role("button", name="charge#1").press("Enter")
    expect(odd).to_be_focused()
    assert "card-of-ada-lovelace" not in page.content()

    page.get_by_role("searchbox").fill("US]/quote")
    page.keyboard.press("Enter")
    expect(details.get_by_role("heading", name="ship#1[us]/quote#1")).to_be_visible()
    page.reload()
    expect(page.get_by_role("option", selected=True).locator("strong")).to_have_text("ship#1")


def test_the_timeline_goes_into_a_map_and_relatives_lead_to_each_other(visit, store):
    page = visit(store, "/runs/close_day")
    timeline, relatives = region(page, "Timeline"), region(page, "Related runs")
    rows = timeline.get_by_role("listitem")
    expect(rows.filter(has_text="send")).to_contain_text("so far")
    timeline.get_by_role("button", name="2 items").click()
    rows.filter(has_text="us").get_by_role("button", name="2 steps").click()
    expect(rows.last).to_contain_text("Waiting to retry")
    timeline.get_by_role("button", name="quote#1").click()
    expect(page.get_by_role("complementary")).to_contain_text("ship#1[us]/quote#1")

    relatives.get_by_role("link", name=re.compile(r"audit.*Needs input")).click()
    expect(page.locator("h1")).to_have_text("audit")
    relatives.get_by_role("link", name=re.compile(r"close_day.*Needs input")).click()
    expect(page.locator("h1")).to_have_text("close_day")
    page.evaluate("location.hash = '/runs/again'")
    relatives.get_by_role("link", name=re.compile(r"overlaps.*Complete")).click()
    expect(relatives.get_by_role("link")).to_have_text([re.compile(r"again.*Planned")])


def test_on_a_phone_a_tapped_node_and_its_details_are_both_on_the_screen(visit, store):
    page = visit(store, "/runs/close_day?node=load_orders%231", viewport=PHONE)
    page.get_by_title("charge#1", exact=True).click()
    expect(region(page, "Items").get_by_role("listitem").first).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("option", selected=True)).to_be_in_viewport(ratio=0.9)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
