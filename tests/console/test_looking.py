"""What each page shows of a store that stands still."""

from itertools import pairwise
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.console.scene import HOSTILE, ODD_RUN
from tests.support.machine import long_beyond

RELEASE = "/runs/release-2.4.0"


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def selected(page):
    return page.get_by_role("option", selected=True).locator("strong")


def test_the_overview_begins_with_what_needs_a_person_gravest_first(visit, scene):
    page = visit(scene)
    expect(page.locator("main section").first.locator(".kind")).to_have_text(
        ["In doubt", "Needs approval", "Needs judging", "Needs input", "Needs input", "Paused"]
    )
    expect(page).to_have_title("(6) Overview · MELRA")
    expect(page.locator(".reason code", has_text="melra console")).to_have_count(1)
    assert "token" not in page.url
    assert "--approval" not in page.content()


@pytest.mark.parametrize(
    ("task", "shown"),
    [
        (
            "parked",
            {
                "What to do": "--as not-applied",
                "Evidence": "Inconclusive",
                "Arguments and result": "--reveal",
            },
        ),
        pytest.param(
            "verified",
            {"Decision": "in advance", "Evidence": "Holds NOTES.md exists"},
            marks=pytest.mark.long,
        ),
        pytest.param(
            "denied",
            {"Decision": "Denied", "Certificate": "POLICY_BLOCKED"},
            marks=pytest.mark.long,
        ),
    ],
)
def test_a_task_shows_its_decision_evidence_and_certificate(visit, scene, task, shown):
    page = visit(scene, f"/tasks/{scene.tasks[task]}")
    digest = scene.get(f"tasks/{scene.tasks[task]}/receipts")["certificate"]["digest"]
    expect(region(page, "Certificate")).to_contain_text(digest)
    for name, text in shown.items():
        expect(region(page, name)).to_contain_text(text)


def test_tasks_are_searched_and_filtered_and_the_address_keeps_both(visit, scene):
    page = visit(scene, "/tasks")
    goals = page.locator(".rows strong")
    page.get_by_role("searchbox").fill("PACKAGE index")
    expect(goals).to_have_text(["Upload 2.4.0 to the package index"])
    expect(page.locator(".chip")).to_have_text(["All 1", "In doubt 1"])
    page.get_by_role("searchbox").fill("the")
    page.get_by_role("button", name="Blocked").click()
    expect(goals).to_have_text(["Clean the build cache"])
    page.get_by_role("searchbox").fill("index")
    expect(page.get_by_text("No tasks match")).to_be_visible()
    page.get_by_role("searchbox").fill("cache")
    expect(goals).to_have_text(["Clean the build cache"])
    page.reload()
    expect(goals).to_have_text(["Clean the build cache"])


def test_a_graph_has_every_node_below_those_it_follows_and_none_overlap(visit, scene):
    page, graph = visit(scene, RELEASE), scene.get("workflows/release-2.4.0/graph")
    page.get_by_role("button", name="Zoom to fit").click()
    expect(page.get_by_role("option")).to_have_count(len(graph["run"]["nodes"]))
    nodes = {each.get_attribute("title"): each for each in page.get_by_role("option").all()}
    assert {name: each.get_attribute("data-status") for name, each in nodes.items()} == {
        name: node["status"] for name, node in graph["run"]["nodes"].items()
    }
    boxes = {name: each.bounding_box() for name, each in nodes.items()}
    assert graph["edges"]
    assert all(boxes[source]["y"] < boxes[target]["y"] for source, target, _ in graph["edges"])
    in_order = sorted(boxes.values(), key=lambda box: (box["y"], box["x"]))
    for a, b in pairwise(in_order):
        assert a["y"] + a["height"] < b["y"] or a["x"] + a["width"] < b["x"]
    drawn = "".join(line.get_attribute("d") for line in page.locator(".edges .line").all())
    assert drawn.count("M") == len(graph["edges"])


@pytest.mark.long
def test_a_run_opens_at_its_gravest_node_and_a_link_at_the_one_it_names(visit, scene):
    page = visit(scene, RELEASE)
    details = page.get_by_role("complementary")
    expect(details).to_contain_text(f"melra resolve {scene.tasks['parked']} --as applied")
    page.get_by_title("go-live", exact=True).click()
    expect(details).to_contain_text("melra approve")
    page.reload()
    expect(selected(page)).to_have_text("go-live")


def test_the_events_are_paged_through_and_lead_to_nodes(visit, scene):
    page = visit(scene, RELEASE)
    events, total = region(page, "Events"), scene.get("workflows/release-2.4.0")["stateVersion"]
    expect(events).to_contain_text(f"Events {total - 24} to {total} of {total}")
    events.get_by_role("button", name="Older").click()
    expect(events).to_contain_text(f"Events {total - 49} to {total - 25} of")
    events.get_by_role("button", name="Oldest").click()
    expect(events.get_by_role("listitem").last).to_contain_text("The run was planned")
    events.get_by_role("button", name="lint").first.click()
    expect(selected(page)).to_have_text("lint")


def test_text_that_looks_like_html_stays_text(visit, scene):
    page = visit(scene, f"/runs/{quote(ODD_RUN, safe='')}")
    expect(page.locator("h1")).to_have_text(r"<b>Bold</b> \u202egnp.exe")
    expect(page.get_by_role("option").locator("strong")).to_have_text(["__proto__", "constructor"])
    page.get_by_role("link", name=HOSTILE).click()
    expect(page.locator("h1")).to_have_text(HOSTILE)
    page.keyboard.press("/")
    page.get_by_role("searchbox").fill(HOSTILE)
    expect(page.locator(".rows strong")).to_have_text([HOSTILE])
    expect(page.locator("main :is(img, script)")).to_have_count(0)


@pytest.mark.long
def test_the_keyboard_alone_reaches_a_node_and_its_task(visit, scene):
    page = visit(scene)
    press = page.keyboard.press
    expect(region(page, "Needs you")).to_be_visible()
    page.keyboard.type("gr")
    expect(page.locator("h1")).to_have_text("Runs")
    page.keyboard.type("/2.4.0")
    expect(page.locator(".rows li")).to_have_count(1)
    press("ArrowDown")
    press("Enter")
    expect(selected(page)).to_have_text("upload")
    page.keyboard.type("/CHECK\n")
    expect(selected(page)).to_have_text("checkout")
    press("Tab")
    moves = {"End": "announce", "Home": "checkout", "n": "translate", "ArrowUp": "changelog"}
    for key, node in moves.items():
        press(key)
        expect(selected(page)).to_have_text(node)
    press("Enter")
    details = page.get_by_role("complementary")
    expect(details).to_be_focused()
    expect(details.get_by_role("link")).to_be_visible()
    for _ in range(details.locator(".neighbour").count() + 1):
        press("Tab")
    press("Enter")
    expect(page.locator("h1")).to_have_text("Write the release notes")


@pytest.mark.long
def test_the_theme_follows_the_system_until_one_is_chosen(visit, scene):
    page = visit(scene, color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(13, 16, 21)")
    page.get_by_role("button", name="Theme").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


@pytest.mark.long
def test_no_page_is_wider_than_a_phone(visit, scene):
    for route in ("/", "/runs", "/tasks", RELEASE, f"/tasks/{scene.tasks['parked']}"):
        page = visit(scene, route, viewport={"width": 340, "height": 700})
        expect(page.locator("main time").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 340, route


@pytest.mark.parametrize("route", long_beyond(1, ["/tasks/%zz", "/nowhere", "/runs/none"]))
def test_an_address_of_nothing_says_so(visit, scene, route):
    expect(visit(scene, route).get_by_role("heading", name="Not found")).to_be_visible()


def test_signing_in_leads_to_the_page_that_was_asked_for_as_a_link_on_another_site_then_does(
    browser, scene
):
    with browser.new_context() as context:
        page, address = context.new_page(), f"{scene.base}/#{RELEASE}?node=go-live"
        page.goto(address)
        for token in ("a guess", scene.shown["console"]):
            page.get_by_label("Server token").fill(token)
            with page.expect_navigation():
                page.keyboard.press("Enter")
        expect(selected(page)).to_have_text("go-live")
        assert page.url == address

        # The server's other name is another site to a browser.
        page.goto(scene.base.replace("127.0.0.1", "localhost"))
        page.evaluate("(address) => { location.href = address }", address)
        expect(selected(page)).to_have_text("go-live")
