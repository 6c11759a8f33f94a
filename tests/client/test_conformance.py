"""Our server reaches the top level, and each check fails on an endpoint that is wrong."""

import threading

import anyio
import pytest

from melra.cli.render import Pages
from melra.client.conformance import grading
from melra.client.conformance.grading import CHECKS, grade
from melra.client.conformance.report import Mark, Report
from melra.client.http import HttpRoute
from tests.client import lies
from tests.client.helpers import fails
from tests.client.proxy import Raw, ToolError

# What our server adds to the interface, in the answers that grading reads.
ADDED = {"next", "workspace", "steps", "reconciled", "detail", "grant", "workflowId", "nodeId"}


def graded(proxy, *names, level=3):
    chosen = [check for check in CHECKS if check.name in names or not names]
    return anyio.run(grade, HttpRoute(proxy.url, None, None), level, chosen)


def waiting(proxy):
    statuses = map(proxy.server.status, proxy.tasks.values())
    return [status for status in statuses if status in ("planned", "awaiting_approval")]


def test_its_own_server_reaches_the_top_level_and_nothing_is_left(machine):
    machine.policy(mutations="deny")
    machine.env["TMPDIR"] = str(machine.work)
    report = machine.melra("conformance")
    assert (report["level"], report["passed"], report["leftBehind"]) == (3, True, [])
    assert [(each["name"], each["passed"]) for each in report["checks"]] == [
        (check.name, True) for check in CHECKS
    ]
    assert report["doesNotProve"]
    assert [path.name for path in machine.work.iterdir()] == ["effect.py"]
    assert not machine.home.exists()


def test_an_endpoint_with_only_the_interface_passes_and_is_left_tidy(proxy, shared):
    def bare(value):
        if not isinstance(value, dict):
            return value
        return {key: bare(item) for key, item in value.items() if key not in ADDED}

    def differently(proxy, tool, arguments):
        answer = lies.answers_waiting(proxy, tool, arguments) or proxy.truth(tool, arguments)
        return bare(answer)

    proxy.lie, before = differently, set(shared.work.iterdir())
    report = graded(proxy)
    assert [each for each in report.marks if each.failure] == []
    assert (report.left_behind, waiting(proxy), set(shared.work.iterdir())) == ([], [], before)
    paths = [task["asked"]["operation"]["path"] for task in proxy.tasks.values()]
    assert {path.partition("/")[0] for path in paths} == {report.path}


def test_level_one_executes_nothing(proxy):
    assert graded(proxy, level=1).level == 1
    assert {proxy.server.status(task) for task in proxy.tasks.values()} == {"cancelled"}


@pytest.mark.parametrize(
    ("name", "lie", "said"), lies.LIES, ids=[f"{name}: {said}" for name, _, said in lies.LIES]
)
def test_a_check_notices_a_lie(proxy, shared, name, lie, said):
    proxy.lie = lie
    report = graded(proxy, name)
    (mark,) = report.marks
    assert said in mark.failure
    assert (report.level, report.passed) == (mark.level - 1, False)
    assert not (shared.work / report.path).exists()


def test_every_check_has_been_seen_to_fail():
    assert {name for name, _, _ in lies.LIES} | {"tools_listed"} == {each.name for each in CHECKS}


def test_a_missing_tool_exits_2(proxy, machine):
    proxy.hidden_tools = ("melra_receipt",)
    report = machine.melra("conformance", "--url", proxy.url, "--level", 1, exit=2)
    assert (report["level"], report["requestedLevel"], report["passed"]) == (0, 1, False)
    assert report["checks"][0]["detail"] == "it does not list melra_receipt"


def test_an_error_exits_1(server, machine):
    said = machine.error("conformance", "--url", server.url, "--token", "not-the-one")
    assert said.startswith("melra: unauthorized: ")
    assert "not-the-one" not in said
    for flags in (("--token", "t"), ("--url", "u", "--socket", "s"), ("--level", 4)):
        assert machine.error("conformance", *flags).startswith("melra: usage: ")


def test_an_endpoint_that_hangs_fails_the_check(proxy, monkeypatch):
    over = threading.Event()

    def hang(proxy, tool, arguments):
        over.wait()
        raise Raw

    proxy.lie = hang
    monkeypatch.setattr(grading, "PATIENCE_SECONDS", 0.05)
    try:
        assert "did not finish" in graded(proxy, "capabilities_described").marks[0].failure
    finally:
        over.set()


def test_what_could_not_be_tidied_is_named(proxy):
    @lies.on_executing("delete")
    def keeps_everything(proxy, task, arguments):
        raise ToolError("mutations_disabled")

    proxy.lie = keeps_everything
    report = graded(proxy, "exact_approval_accepted")
    assert (report.left_behind, waiting(proxy)) == ([report.path], [])


def test_losing_the_endpoint_is_an_error_and_it_still_tidies(proxy, shared):
    @lies.on_executing("write")
    def drops(proxy, task, arguments):
        raise Raw

    proxy.lie, before = drops, set(shared.work.iterdir())
    with fails("outcome_unknown"):
        graded(proxy, "exact_approval_accepted")
    assert (waiting(proxy), set(shared.work.iterdir())) == ([], before)


def test_the_page_shows_each_check_the_level_and_its_limits(capsys):
    marks = [Mark("a", 1, "It lists", None), Mark("b", 2, "It waits", "it \x1b[2Jran")]
    Pages().conformance(Report("there", 2, marks, "folder", ["folder"]))
    page = capsys.readouterr().out
    for line in ("pass  It lists", "FAIL  It waits", "does not prove", "tidy away: folder"):
        assert line in page
    assert "Level 1 reached, and 2 was asked for: 1 of 2 checks failed." in page
    assert "\x1b[2J" not in page
