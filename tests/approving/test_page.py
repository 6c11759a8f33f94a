"""The page, in Chromium."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.approving.console import (
    Console,
    ask,
    ask_through_a_link,
    button,
    drive,
    start,
    status,
    values,
)
from tests.support.documents import command, effect, request, write
from tests.support.machine import require
from tests.support.server import StdioServer


@pytest.fixture
def open_first(console, visit):
    def opened(**viewport):
        page = visit(console.new_link(), "/approvals", **viewport)
        page.locator(".row").first.click()
        return page

    return opened


@pytest.fixture
def neighbour():
    """The address of a blank page on another loopback port, and the headers that it was sent."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            received.append(str(self.headers))
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(b"<!doctype html><title>Neighbour</title><body>")

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}", received
        server.shutdown()


@pytest.mark.long
def test_in_enforced_mode_an_agent_plans_an_operator_approves_and_the_agent_executes(
    machine, visit
):
    require("bwrap", "bubblewrap")
    console = Console(machine)
    page = visit(console.link, "/approvals")
    expect(page.get_by_text("Nothing awaits approval")).to_be_visible()
    assert not machine.home.exists()

    machine.env["MELRA_MODE"] = "enforced"
    agent = StdioServer(machine)
    task = agent.plan(effect("a"))
    assert agent.code("melra_execute", taskId=task["id"]) == "approval_required"
    expect(page.locator(".row")).to_contain_text("enforced")
    page.reload()
    page.locator(".row").click()
    expect(page.locator("article")).to_contain_text("bubblewrap")
    page.get_by_label("Reason").fill("as agreed")
    page.get_by_label("Reason").press("Enter")
    button(page, "Approve").dblclick()
    outcome = page.locator("dialog footer")
    expect(outcome).to_contain_text("as agreed")
    expect(outcome).to_contain_text("when the agent that asked executes it")
    expect(outcome).to_contain_text(f"MELRA_MODE=enforced melra run --task {task['id']}")
    assert machine.ledger == []
    for _ in range(2):
        receipt = agent.call("melra_execute", taskId=task["id"])["receipt"]
    assert (receipt["approval"]["via"], machine.ledger) == ("operator", ["a"])
    expect(outcome.locator(".badge")).to_have_text("Verified")

    second = visit(console.link)
    expect(second.get_by_role("heading", name="This link has been used")).to_be_visible()
    console.process.kill()
    expect(page.get_by_text("The server is not answering")).to_be_visible()


def test_all_of_a_command_is_shown_and_nothing_in_it_hides(console, open_first):
    markup, secret, long = "<img src=x onerror=alert(1)>", "ghp_" + "a1" * 18, "x" * 50_000
    args = [markup, "a b", "", "a\u202eb\u200d\u00a0\x1b\ufe0f\u3164\U000e0041", " end\n", long]
    fields = {"env": {"TOKEN": secret}, "input": "one\r\ntwo" + "\u200b" * 5001}
    goal = "Only looks\nThe exact operation\nCommand: ls"
    ask(console.machine, command("python3", *args, fields=fields, goal=goal))
    page = open_first(width=360, height=700)
    unseen = "aU+202EbU+200DU+00A0U+001BU+FE0FU+3164U+E0041"
    wanted = [markup, "a b", "empty", unseen, "spaceendnewline", long]
    expect(values(page, "Arguments")).to_have_text(wanted)
    expect(values(page, "Environment")).to_have_text(secret)
    stdin = "onereturn\ntwo" + "U+200B" * 4999 + "⟨U+200B⟩" * 2
    assert values(page, "Standard input").text_content() == stdin
    expect(values(page, "Evidence")).to_have_text('{"type": "exit_code", "value": 0}')
    expect(values(page, "Goal")).to_have_text(goal.replace("\n", "newline"))
    expect(page.get_by_role("region", name="The exact operation")).not_to_contain_text("Only looks")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.long
def test_an_http_request_is_shown_whole(console, open_first, neighbour):
    url, received = f"{neighbour[0]}/refunds?key=secret", neighbour[1]
    post = {"kind": "http", "action": "request", "method": "POST", "url": url}
    post |= {"headers": {"X-Key": "secret"}, "json": {"order": 2**53 + 1, "note": None}}
    post["spend"] = {"provider": "shop", "amount": 12.5, "currency": "EUR"}
    ask(console.machine, request(post, {"type": "result_equals", "path": "status", "value": 201}))
    page = open_first()
    expect(page.locator("article .title")).to_have_text("http.postHigh riskMutateNetwork")
    shown = [values(page, name).text_content() for name in ("URL", "Headers", "Body", "Spend")]
    assert shown == [url, "secret", '{"order": 9007199254740993, "note": null}', "12.5 EUR at shop"]
    assert received == []


@pytest.mark.long
def test_nothing_moves_as_tasks_come_and_go(console, visit):
    machine = console.machine
    first, second = ask(machine, write("first")), ask(machine, write("second"))
    page = visit(console.new_link(), "/approvals")
    rows, targets = page.locator(".row"), page.locator(".row code .exact")
    rows.nth(1).click()
    expect(values(page, "Path")).to_have_text("second")
    page.get_by_label("Reason").fill("not now")
    places = [each.bounding_box() for each in (rows.nth(1), button(page, "Reject"))]

    machine.melra("approve", first)
    ask(machine, write("third"))
    expect(targets).to_have_text(["first", "second", "third"])
    expect(rows.first).to_contain_text("Approved, not yet run")
    assert [each.bounding_box() for each in (rows.nth(1), button(page, "Reject"))] == places
    button(page, "Reject").click()
    expect(page.locator("dialog footer")).to_contain_text("not now")
    expect(rows.nth(1).locator(".badge")).to_have_text("Rejected")
    assert status(machine, second) == "cancelled"
    button(page, "Close").click()
    button(page, "Clear finished").click()
    expect(targets).to_have_text(["third"])


def test_many_are_shown_by_what_differs_and_each_row_ends_with_its_outcome(console, visit):
    run_id = start(console.machine, "refunds", exit=3)
    page = visit(console.new_link(), "/approvals")
    page.get_by_role("checkbox", name="Select all").click()
    page.get_by_role("checkbox", name="Select refund#1[2]").click()
    button(page, "Review 2…").click()
    expect(page.get_by_role("region", name="The same for all 2")).to_contain_text("1250")
    assert sorted(page.locator(".one-of-many dd").all_inner_texts()) == ["'A-0'", "'A-1'"]
    button(page, "Approve all 2").click()
    expect(page.locator("dialog footer")).to_contain_text("2 tasks approved")
    expect(page.locator("dialog footer")).to_contain_text("No worker is running")
    drive(console.machine, run_id, exit=2)
    for item, outcome in enumerate(("Verified", "In doubt", "Medium risk")):
        expect(page.locator(".row", has_text=f"[{item}]").locator(".badge")).to_have_text(outcome)
    assert sorted(console.machine.ledger) == ["A-0", "A-1"]


@pytest.mark.long
def test_a_task_that_changes_or_goes_loses_its_buttons(console, open_first):
    task_id, change = ask_through_a_link(console.machine)
    page = open_first()
    expect(button(page, "Approve")).to_be_enabled()
    change()
    expect(page.get_by_text("Changed since it was shown")).to_be_visible()
    expect(button(page, "Approve")).to_have_count(0)
    button(page, "Show it again").click()
    expect(page.locator(".subject > code")).to_have_text("second/out")
    console.machine.melra("reject", task_id, "--reason", "from a terminal")
    expect(page.locator("dialog footer")).to_contain_text("from a terminal")


@pytest.mark.long
def test_a_stale_page_is_told_that_it_decided_nothing(console, open_first):
    task_id, change = ask_through_a_link(console.machine)
    page = open_first()
    expect(button(page, "Approve")).to_be_enabled()
    with page.expect_event("requestfailed"):
        page.route("**/api/approvals/sheets", lambda route: route.abort())
    change()
    button(page, "Approve").click()
    expect(page.locator("dialog footer")).to_contain_text("so nothing was recorded")
    expect(button(page, "Show it again")).to_be_visible()
    assert status(console.machine, task_id) == "awaiting_approval"


def test_the_buttons_do_not_work_in_the_moment_that_they_appear(console, context, visit):
    ask(console.machine, effect("a"))
    context.clock.install(time=0)
    page = visit(console.new_link(), "/approvals")
    expect(page.locator(".row")).to_be_visible()
    context.clock.pause_at(3600)
    page.locator(".row").click()
    expect(button(page, "Approve")).to_be_disabled()
    context.clock.run_for(600)
    expect(button(page, "Approve")).to_be_enabled()


def test_a_failed_items_arguments_key_and_traceback_are_shown_only_on_request(console, visit):
    run_id = start(console.machine, "quote", exit=2)
    (task,) = console.get("tasks", search=run_id, status="failed")["tasks"]
    page = visit(console.new_link(), f"/tasks/{task['id']}")
    expect(page.locator("h1")).to_have_text("price#1[1]")
    assert "saucer" not in page.content().replace("KeyError: 'saucer'", "")
    button(page, "Show arguments, result and log").click()
    expect(values(page, "Argument sku")).to_have_text("'saucer'")
    expect(values(page, "Step key")).to_have_text(re.compile("[0-9a-f-]{36}"))
    expect(page.get_by_label("Traceback")).to_contain_text('return {"tea": 450}[sku]')


# It is even given the key and the version, which no real page could learn.
ATTEMPTS = """async ({ base, key, id, version }) => {
  const url = `${base}/api/approvals/decide`;
  const body = JSON.stringify({ verdict: "approve", versions: { [id]: version } });
  const headers = { Authorization: `Bearer ${key}` };
  const loaded = (tag, attributes) => new Promise((resolve) => {
    const element = Object.assign(document.createElement(tag), attributes);
    element.onload = element.onerror = ({ type }) => resolve(type);
    document.body.append(element);
  });
  const fetched = (...given) => fetch(...given).then(({ type }) => type, () => "error");
  await loaded("iframe", { src: base });
  return [
    await fetched(`${base}/api/tasks`, { headers }),
    await fetched(url, { method: "POST", headers, body }),
    await fetched(url, { method: "POST", mode: "no-cors", credentials: "include", body }),
    await loaded("script", { src: `${base}/api/tasks` }),
  ];
}"""
FORM = """(action) => {
  const form = Object.assign(document.createElement("form"), { action, method: "post" });
  document.body.appendChild(form).submit();
}"""


@pytest.mark.parametrize(
    "host",
    ["127.0.0.1", pytest.param("localhost", marks=pytest.mark.long)],
    ids=["same site", "cross-site"],
)
def test_another_page_can_neither_look_nor_decide(console, open_first, context, neighbour, host):
    shown = console.sheet(ask(console.machine, effect("a")))
    expect(button(open_first(), "Approve")).to_be_visible()
    other = context.new_page()
    other.goto(neighbour[0].replace("127.0.0.1", host))

    known = {"base": console.base, "key": console.key, **shown}
    assert other.evaluate(ATTEMPTS, known) == ["error"] * 4
    assert other.frames[1].locator("nav").count() == 0
    with context.expect_page() as popup:
        other.evaluate("(base) => { open(base) }", console.base)
    expect(popup.value.get_by_text("Deciding as")).to_be_visible()  # as a link to it must be
    assert (popup.value.evaluate("opener"), popup.value.locator("dialog[open]").count()) == (
        None,
        0,
    )
    with other.expect_response("**/decide") as posted:
        other.evaluate(FORM, f"{console.base}/api/approvals/decide")
    assert posted.value.status == 403

    assert (context.cookies(), console.key in "".join(neighbour[1])) == ([], False)
    assert console.waiting() == [shown["id"]]
