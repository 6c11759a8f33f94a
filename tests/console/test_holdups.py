"""A run or a task that waits for a limit, a child or a message."""

from playwright.sync_api import expect

from tests.support.documents import definition, info, node
from tests.support.machine import Machine
from tests.support.server import HttpServer


def test_the_list_the_run_and_the_task_name_the_limit_and_not_its_key(visit, machine):
    limited = info(limit={"name": "hourly", "rate": 1, "perMs": 3_600_000, "key": "hidden-key"})
    path = machine.save(definition(node("first", limited), node("second", limited, "first")))
    flags = ("--id", "run", "--no-wait", "--label", "shop=<b>paris", "--priority", "3")
    run = machine.melra("workflow", "run", path, *flags)
    server, (task_id,) = HttpServer(machine), run["nodes"]["second"]["taskIds"]
    try:
        assert {each["kind"] for each in server.get("waits")["waits"]} <= {"stall"}
        for route, words in {
            "/runs": ["shop=<b>paris"],
            "/runs/run": ["Priority 3", "Started", "Got in line for the limit hourly"],
            f"/tasks/{task_id}": ["melra limits hourly"],
        }.items():
            page = visit(server, route)
            for each in ("Waits for the limit hourly", *words):
                expect(page.locator("main")).to_contain_text(each)
            assert "hidden-key" not in page.content()
    finally:
        server.stop()


FAMILY = """
import melra

@melra.workflow
def clerk() -> None:
    melra.receive("<b>word")

@melra.workflow
def boss() -> None:
    melra.spawn(clerk).result()
"""


def test_a_child_names_its_topic_and_leads_to_its_parent(visit, machine):
    (machine.work / "family.py").write_text(FAMILY)
    assert Machine.call(machine, "workflow", "run", "family.py:boss", "--id", "b").returncode == 4
    server = HttpServer(machine)
    try:
        page = visit(server, f"/runs/{server.get('workflows/b')['children'][0]['id']}")
        for words in ("Waits for a message on <b>word", "melra workflow send"):
            expect(page.locator("main")).to_contain_text(words)
        page.get_by_role("link", name="Its parent").click()
        for words in ("Waits for its child clerk", "Started the child"):
            expect(page.locator("main")).to_contain_text(words)
    finally:
        server.stop()
