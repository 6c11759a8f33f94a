"""What only the operator has: limits, schedules, hosts, and the arguments of a map's items."""

from contextlib import closing
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.approving.console import Console
from tests.console import shop
from tests.postgres.hosts import Fleet
from tests.support.browser import launched
from tests.support.machine import until
from tests.support.server import HttpServer


@pytest.fixture(
    scope="module", params=["chromium", pytest.param("firefox", marks=pytest.mark.long)]
)
def browser(request):
    with launched(request.param) as its_browser:
        expect.set_options(timeout=30_000)
        yield its_browser


def signed_in(visit, console):
    page = visit(
        SimpleNamespace(base=console.base, shown={"console": f"{console.base}/"}), console.token
    )
    expect(page.locator("h1")).to_be_visible()
    return page


def go_to(page, section):
    page.get_by_role("navigation").get_by_role("link", name=section).click()
    return page.locator("main")


def test_the_pages_begin_empty_and_then_show_and_steer_what_comes(visit, machine):
    page = signed_in(visit, Console(machine))
    for section, words in {
        "Hosts": "No hosts",
        "Schedules": "No schedules",
        "Limits": "No limit",
    }.items():
        expect(go_to(page, section)).to_contain_text(words)
    shop.seed_for_the_operator(machine)

    page.get_by_role("link", name="carrier").click()
    waiters = page.get_by_role("region", name="Waiters")
    expect(page.get_by_role("region", name="Holders")).to_contain_text("stops counting")
    expect(waiters.get_by_role("link", name="books")).to_be_visible()
    assert "shop-in-paris" not in page.content()
    page.get_by_role("button", name="Show keys").click()
    expect(waiters).to_contain_text("shop-in-paris")

    main, dialog = go_to(page, "Schedules"), page.get_by_role("dialog")
    page.get_by_role("button", name="Resume nightly").click()
    dialog.get_by_role("button", name="Resume").click()
    expect(main).to_contain_text("No worker is running")
    assert machine.melra("schedule", "list")["schedules"][0]["status"] == "active"
    page.get_by_role("button", name="Pause nightly").click()
    dialog.get_by_role("button", name="Pause").click()
    expect(page.get_by_role("button", name="Resume nightly")).to_be_visible()
    assert machine.melra("schedule", "list")["schedules"][0]["status"] == "paused"

    go_to(page, "Runs").get_by_role("link", name="refunds").click()
    items = page.get_by_role("region", name="Items")
    expect(items.locator("strong")).to_have_text([f"item {n}" for n in range(12)])
    assert "order-101" not in page.content()
    items.get_by_role("button", name="Show arguments").click()
    expect(items.locator("code")).to_have_text([f'order="order-{n}"' for n in range(101, 113)])
    items.get_by_role("button", name="Review all 12").click()
    dialog.get_by_role("button", name="Reject all 12").click()
    until(lambda: not machine.melra("tasks", "--status", "awaiting_approval")["tasks"])
    dialog.get_by_role("button", name="Close").first.click()
    expect(page.get_by_role("option")).to_contain_text("12 rejected")


def test_a_server_for_agents_has_none_of_it(machine):
    server = HttpServer(machine)
    for route in ("limits", "limits/carrier", "limits/carrier/keys", "schedules", "hosts"):
        assert server.http.get(f"/api/{route}").json()["error"]["code"] == "route_not_found"
    for route in ("schedules/nightly/pause", "hosts/first/retire"):
        assert server.http.post(f"/api/{route}", json={}).status_code == 405


def test_a_host_is_retired_only_when_confirmed_and_as_it_was_shown(visit, cluster, tmp_path):
    def die_before(gate):
        process = fleet.held_at(f"before-{gate}", gone, "fleet_checked")
        process.kill()
        process.wait()
        until(lambda: not any(each["alive"] for each in here.melra("hosts")["hosts"]))

    def retirements():
        return here.event_types("run").count("workflow.host_retired")

    with closing(Fleet(tmp_path, cluster.new_database())) as fleet:
        gone, here = fleet.host(), fleet.host()
        die_before("one")
        page = signed_in(visit, Console(here))
        main, dialog = go_to(page, "Hosts"), page.get_by_role("dialog")
        retire = dialog.get_by_role("button", name="Retire")
        expect(main.get_by_role("listitem").first).to_contain_text("Has left 1 task running")
        main.get_by_role("button", name="Retire").click()
        retire.click()
        expect(dialog.locator("input:invalid")).to_have_count(1)

        die_before("two")
        dialog.get_by_role("checkbox").check()
        retire.click()
        expect(dialog.get_by_role("alert")).to_contain_text("has changed since it was shown")
        assert retirements() == 0

        page.reload()
        main.get_by_role("button", name="Retire").click()
        dialog.get_by_role("checkbox").check()
        retire.click()
        expect(dialog).to_contain_text("Retired.")
        expect(main.locator(".badge").first).to_have_text("Retired")
        assert (retirements(), fleet.ledger) == (1, ["one"])
