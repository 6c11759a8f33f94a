"""Which host may drive a run, and what one may conclude about another's work."""

import shutil
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.engine.harness import DONE, witnessed
from tests.postgres.hosts import said_by
from tests.support.documents import effect, exists, node, request, typed
from tests.support.machine import last_task, until


def kill(process):
    process.kill()
    process.wait()


@pytest.fixture
def shop():
    """It counts each POST, and never answers it. A GET finds an order once there is one."""
    posts, closing = [], threading.Event()

    class Orders(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(self.path)
            closing.wait()

        def do_GET(self):
            self.send_response(200 if posts else 404)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Orders) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/orders", posts
        closing.set()
        server.shutdown()


def test_another_host_takes_over_what_is_shown_to_have_landed(fleet, machine, other):
    process = fleet.held_at("after-one", machine, "fleet_checked")
    other.app_worker()

    kill(process)

    other.reaches("run")
    assert fleet.ledger == ["one", "two"]


def test_another_host_settles_a_request_by_its_evidence(machine, other, shop):
    url, posts = shop
    post = {"kind": "http", "action": "request", "method": "POST", "url": url}
    found = {"type": "http_resource_matches", "url": url, "path": "status", "value": 200}
    run_id = machine.plan(node("order", request(post, found)))
    process = machine.spawn("workflow", "resume", run_id, "--yes")
    until(lambda: posts)

    kill(process)

    assert other.resume(run_id)["status"] == DONE
    assert posts == ["/orders"]


def test_only_its_own_host_can_show_that_a_step_never_landed(fleet, machine, other):
    process = fleet.held_at("before-one", machine, "fleet_checked")
    other.app_worker()
    kill(process)
    fleet.open_gate("before-one")

    other.reaches("run", "recovery_required")
    other.let_workers_look()
    assert (fleet.ledger, other.claims("run")) == ([], 2)

    machine.app_worker()

    machine.reaches("run")
    assert fleet.ledger == ["one", "two"]


def test_doubt_that_no_host_can_settle_is_not_passed_to_and_fro(fleet, machine, other):
    kill(fleet.held_at("before-one", machine, "fleet_unchecked"))
    fleet.open_gate("before-one")
    assert other.finish("fleet_unchecked") == "recovery_required"

    machine.app_worker()
    other.app_worker()
    until(lambda: machine.claims("run") == 3)
    machine.let_workers_look()
    other.let_workers_look()
    assert machine.claims("run") == 3

    other.melra("resolve", last_task(other.inspect("run"), "unchecked#1"), "--as", "not-applied")
    other.reaches("run")
    assert fleet.ledger == ["one", "two"]


def test_a_frozen_owner_keeps_its_run(fleet, machine, other):
    process = fleet.held_at("before-one", machine, "fleet_checked")
    process.send_signal(signal.SIGSTOP)
    fleet.open_gate("before-one")

    assert other.code("workflow", "resume", "run", "--app", "app.py") == "workflow_lease_held"

    process.send_signal(signal.SIGCONT)
    assert said_by(process) == DONE
    assert (fleet.ledger, machine.claims("run")) == (["one", "two"], 1)


def test_a_cut_off_owner_is_known_to_be_alive_on_its_own_host(fleet, machine):
    process = fleet.held_at("before-one", machine, "fleet_checked")

    machine.proxy.cut_all()

    assert machine.code("workflow", "resume", "run", "--app", "app.py") == "workflow_lease_held"
    fleet.open_gate("before-one")
    assert said_by(process) == DONE
    assert fleet.ledger == ["one", "two"]


def test_its_own_host_will_not_hear_that_a_running_step_never_landed(fleet, machine, other):
    process = fleet.held_at("before-one", machine, "fleet_checked")
    machine.proxy.cut_all()
    assert other.finish("fleet_checked") == "recovery_required"
    resolving = ("resolve", last_task(other.inspect("run"), "checked#1"), "--as", "not-applied")

    assert machine.code(*resolving) == "task_still_in_flight"

    kill(process)
    machine.melra(*resolving)
    assert (other.finish("fleet_checked"), fleet.ledger) == (DONE, ["one", "two"])


def test_a_backup_is_none_of_the_hosts_wherever_it_is_restored(fleet, machine, other):
    fleet.held_at("before-one", machine, "fleet_checked")
    machine.melra("log", "backup", other.home / "melra.sqlite")
    del other.env["MELRA_DATABASE_URL"]

    restored = other.melra("workflow", "resume", "run", "--app", "app.py", exit=2, cwd=other.work)

    assert (restored["status"], fleet.ledger) == ("recovery_required", [])


def test_a_copy_of_a_home_is_another_host(fleet, machine, other):
    process = fleet.held_at("before-one", machine, "fleet_checked")
    shutil.copytree(machine.home, other.home, dirs_exist_ok=True)

    machine.proxy.cut_all()

    assert other.finish("fleet_checked") == "recovery_required"
    fleet.open_gate("before-one")
    assert said_by(process) == DONE
    assert fleet.ledger == ["one", "two"]


def test_a_run_with_local_effects_stays_on_its_host(machine, other):
    run_id = machine.asking(node("a", effect("a"), "go"))
    other.worker()

    said = other.error("workflow", "resume", run_id, "--input", "go=yes")
    other.let_workers_look()

    assert "workflow_on_other_host" in said
    assert f"melra workflow rehost {run_id}" in said
    assert other.inspect(run_id)["host"] in said
    assert (machine.ledger, machine.claims(run_id)) == ([], 1)
    machine.worker()
    machine.reaches(run_id)
    assert (machine.ledger, other.ledger) == (["a"], [])


@pytest.mark.parametrize("in_a_condition", [False, True])
def test_so_does_one_that_only_looks_for_a_file(machine, other, shop, in_a_condition):
    get = {"kind": "http", "action": "request", "method": "GET", "url": shop[0]}
    nodes = [node("a", request(get, *[exists("out")] * (not in_a_condition)))]
    if in_a_condition:
        nodes.append(
            typed(
                "b",
                "condition",
                "a",
                sourceNodeId="a",
                predicate=exists("out"),
                whenTrue=[request(get)],
            )
        )

    assert other.code("workflow", "resume", machine.plan(*nodes)) == "workflow_on_other_host"


def test_a_handle_goes_on_waiting_for_a_run_that_has_gone_home(fleet, machine, other):
    assert machine.finish("fleet_writing") == "awaiting_input"
    other.answer("run")
    waiting = other.script("start")
    until(lambda: "workflow.pinned" in other.event_types("run"))

    assert machine.finish("fleet_writing") == DONE
    assert said_by(waiting) == DONE


def test_a_python_run_goes_home_for_its_first_local_effect(fleet, machine, other):
    assert machine.finish("fleet_writing") == "awaiting_input"
    away = machine.work.rename(machine.root / "not-on-the-other-host")
    other.app_worker()

    other.answer("run")

    until(lambda: "workflow.pinned" in other.event_types("run"))
    assert fleet.ledger == ["one"]
    away.rename(machine.work)
    machine.app_worker()
    machine.reaches("run")
    assert ((machine.work / "out").read_text(), fleet.ledger) == ("text", ["one"])
    assert not (other.work / "out").exists()


def test_rehosting_needs_the_workspace_and_leaves_doubt_as_doubt(machine, other):
    run_id = machine.plan(node("a", effect("a")), node("b", effect("b"), "a"))
    machine.die_resuming("spawn", run_id)
    away = machine.work.rename(machine.root / "not-on-the-other-host")

    assert other.code("workflow", "rehost", run_id) == "workspace_invalid"
    away.rename(machine.work)
    other.melra("workflow", "rehost", run_id)

    parked = other.resume(run_id, exit=2)
    assert machine.code("workflow", "resume", run_id) == "workflow_on_other_host"
    other.melra("resolve", last_task(parked, "a"), "--as", "not-applied")
    assert other.resume(run_id)["status"] == DONE
    assert machine.ledger == ["a", "b"]
    assert other.code("workflow", "rehost", run_id) == "workflow_closed"


def test_a_lone_task_runs_where_it_was_planned(machine, other):
    machine.policy()
    task_id = machine.task(effect("a"), exit=3)["task"]["id"]

    assert other.code("run", "--task", task_id, "--yes") == "workflow_on_other_host"

    machine.melra("run", "--task", task_id, "--yes")
    assert machine.ledger == ["a"]


def test_a_lone_task_whose_host_is_gone_can_be_rehosted(machine, other):
    machine.policy()
    task_id = machine.task(effect("a", hold=True, **witnessed("a")), exit=3)["task"]["id"]
    process = machine.spawn("run", "--task", task_id, "--yes")
    until(lambda: machine.ledger)
    kill(process)
    machine.release("a")
    assert f"melra workflow rehost {task_id}" in other.error("run", "--task", task_id)

    other.melra("workflow", "rehost", task_id)

    assert other.melra("run", "--task", task_id)["task"]["status"] == "verified_success"
    assert machine.ledger == ["a"]


def test_a_cancel_from_another_host_stops_the_step(machine, other):
    run_id = machine.plan(node("a", effect("a", hold=True)), node("b", effect("b"), "a"))
    process = machine.start(run_id, "a")

    other.call("workflow", "cancel", run_id)

    process.communicate()
    assert machine.ledger == ["a"]
    assert "task.doubted" in machine.event_types(run_id)


def test_a_run_that_is_only_planned_stays_so_when_it_is_rehosted(machine, other):
    run_id = machine.plan(node("a", effect("a")))
    assert other.melra("workflow", "rehost", run_id)["status"] == "planned"
    assert machine.code("workflow", "resume", run_id, "--yes") == "workflow_on_other_host"
    assert (other.resume(run_id)["status"], machine.ledger) == ("verified_complete", ["a"])
