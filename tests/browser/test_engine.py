"""Through the real command and server, with real kills."""

import json
import os
import shutil
import signal
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import pytest

from tests.browser.rig import browser, css
from tests.support.browser import chromium_path
from tests.support.documents import node
from tests.support.machine import ROOT, is_alive, last_task, statuses, until
from tests.support.server import StdioServer

needs_proc = pytest.mark.skipif(not Path("/proc/self").exists(), reason="needs Linux's /proc")


@pytest.fixture(autouse=True)
def _only_this_machine(machine):
    machine.env["MELRA_BROWSER"] = chromium_path()
    machine.policy(allowedDomains=["127.0.0.1"])


def descendants(ancestor):
    children = defaultdict(list)
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            parent = path.read_text().rpartition(") ")[2].split()[1]
            children[int(parent)].append(int(path.parent.name))
    found = list(children[ancestor])
    for pid in found:
        found += children[pid]
    return found


@needs_proc
@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_a_killed_engine_leaves_no_browser_and_never_clicks_again(machine, site, kill):
    url = site.page("<form method=post action=/hold><button>Pay</button></form>")
    click = browser("click", target=css("button")) | {"budget": {"maxRetries": 0}}
    run_id = machine.plan(
        node("open", browser("navigate", url=url)),
        node("pay", click, "open"),
        node("again", click, "pay"),
    )
    engine = machine.spawn("workflow", "resume", run_id, "--yes")
    until(lambda: site.posts)
    started = descendants(engine.pid)
    assert len(started) > 2
    kill(engine.pid, signal.SIGKILL)
    until(lambda: not any(map(is_alive, started)))

    run = machine.resume(run_id, exit=2)
    assert statuses(run)["pay"] == "recovery_required"
    machine.melra("resolve", last_task(run, "pay"), "--as", "applied")
    run = machine.resume(run_id, exit=2)
    assert (run["status"], statuses(run)["again"]) == ("failed", "failed")
    assert "browser_session_lost" in str(run["nodes"]["again"]["error"])
    assert len(site.posts) == 1


@needs_proc
def test_the_ordinary_tools_browse_and_outlast_a_dead_browser(machine, site):
    machine.env["MELRA_HARNESS_TOOLS"] = "1"
    server = StdioServer(machine)
    url = site.page("<form method=post action=/sent><input name=word><button>Send</button></form>")

    def approved(tool, **arguments):
        asked = server.call(tool, **arguments)
        return server.call("approve", taskId=asked["taskId"], phrase=asked["phrase"])

    assert server.call("browse", url=f"{url}?key=hush")["result"]["untrusted"] is True
    field, _ = server.call("browser_read")["result"]["elements"]
    typed = approved("browser_type", target=css(field["selector"]), value="hush")
    clicked = approved("browser_click", target={"role": "button", "name": "Send"})
    assert (typed["status"], clicked["status"]) == ("verified_success",) * 2
    assert [post.body for post in site.posts] == [b"word=hush"]
    assert "hush" not in json.dumps(
        [machine.melra("inspect", typed["taskId"]), machine.melra("tasks")]
    )

    # Whoever shares the session may take it elsewhere before the approval comes.
    server.call("browse", url=f"{url}?order=1")
    asked = server.call("browser_click", target=css("button"))
    assert url in json.dumps(machine.melra("inspect", asked["taskId"]))
    server.call("browse", url=f"{url}?order=2")
    moved = server.call("approve", taskId=asked["taskId"], phrase=asked["phrase"])
    assert "browser_page_mismatch" in str(moved["error"])
    ambiguous = approved("browser_click", target=css("input, button"))
    assert [each["role"] for each in ambiguous["result"]["elements"]] == ["textbox", "button"]
    assert len(site.posts) == 1

    for depth in (1, 0):  # Chromium, and then Playwright's driver, which is its parent
        doomed = descendants(server.process.pid)[depth:]
        os.kill(doomed[0], signal.SIGKILL)
        until(lambda doomed=doomed: not any(map(is_alive, doomed)))
        lost = approved("browser_click", target=css("button"))
        assert lost["status"] == "failed"
        assert "browser_session_lost" in str(lost["error"])
        assert server.call("browse", url=url)["result"]["newSession"] is True

    server.call("browse", url=site.page("<form method=post action=/drop><button>Pay"))
    assert approved("browser_click", target=css("button"))["status"] == "recovery_required"

    started = descendants(server.process.pid)
    assert len(started) > 2
    server.stop()
    until(lambda: not any(map(is_alive, started)))


def test_the_example_orders_once_and_keeps_its_artifacts(machine):
    done = machine.call(ROOT / "workflows" / "browser" / "run.py", program=[sys.executable])
    assert done.returncode == 0, done.stdout + done.stderr
    outputs = {name: Path(path) for name, path in json.loads(done.stdout)["outputs"].items()}
    try:
        assert "ledger:\n  Teapot for Ada, wrapped\nThe log" in done.stderr
        assert outputs["invoice"].read_text() == "Invoice 1: Teapot for Ada, wrapped\n"
        assert outputs["screenshot"].read_bytes().startswith(b"\x89PNG")
    finally:
        shutil.rmtree(outputs["invoice"].parents[2])
