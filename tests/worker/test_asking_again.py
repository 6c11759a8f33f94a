"""A parked task's check or probe is asked again, so an outage ends with nobody's help."""

import itertools
import logging
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import melra
from tests.engine.harness import DONE
from tests.support.documents import request
from tests.support.machine import until

NUMBERS = itertools.count()


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr("melra.core.budget._FIRST_ASKED_AGAIN_MS", 20)


@pytest.fixture
def shop():
    """It takes each order, answers 500, and finds none until `shows_orders`."""

    class Orders(BaseHTTPRequestHandler):
        def do_POST(self):
            server.orders += 1
            self.send_error(500)

        def do_GET(self):
            self.send_response(200 if server.shows_orders else 404)
            self.end_headers()

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Orders) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/orders"
        server.orders, server.shows_orders = 0, False
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


class Outage:
    """A mutation that hangs up once, and a check that says something new each time."""

    def __init__(self, *, has_check=True):
        name = f"outage_{next(NUMBERS)}"  # A worker finds code by its name.
        self.answer, self.asked, self.attempts = None, 0, 0

        def check():
            self.asked += 1
            return self.answer or melra.Unknown(f"request {self.asked} went unanswered")

        @melra.mutation(name=name, check=check if has_check else None, retries=1, backoff=0)
        def pay():
            self.attempts += 1
            if self.attempts == 1:
                raise OSError("it hung up")

        self.flow = melra.workflow(name=f"{name}_flow")(lambda: pay())

    def park(self, machine):
        with machine.engine() as engine, pytest.raises(melra.RecoveryRequired):
            engine.run(self.flow, run_id="run")


@pytest.mark.both_stores
@pytest.mark.parametrize(
    ("answer", "attempts"), [(melra.Applied(None), 1), (melra.NotApplied(), 2)]
)
def test_a_worker_asks_until_it_is_told_and_reports_only_that(machine, answer, attempts):
    (outage := Outage()).park(machine)
    assert "as a worker keeps doing" in str(machine.inspect("run")["next"])
    machine.worker()
    until(lambda: outage.asked >= 3)

    outage.answer = answer

    until(lambda: machine.drives)
    assert (machine.drives, outage.attempts) == ([("run", DONE, None)], attempts)


def test_a_started_run_is_asked_again_and_logged_once(machine, caplog):
    outage = Outage()
    with machine.engine() as engine:
        engine.start(outage.flow, run_id="run")
        until(lambda: outage.asked >= 3)
        outage.answer = melra.Applied(None)
        machine.reaches("run")
    assert [each.levelno for each in caplog.records if each.name == "melra"] == [logging.ERROR]
    assert outage.attempts == 1


def test_a_task_with_nothing_to_ask_is_never_due(machine):
    Outage(has_check=False).park(machine)
    assert machine.sql("SELECT due_at FROM streams WHERE id = ?", "run") == [(None,)]
    assert "as a worker" not in str(machine.inspect("run")["next"])


def test_a_lone_task_is_settled_by_its_probe(machine, shop):
    machine.policy(preapproved=[{"capability": "http.post"}], allowLocalhost=True)
    post = {"kind": "http", "action": "request", "method": "POST", "url": shop.url}
    found = {"type": "http_resource_matches", "url": shop.url, "path": "status", "value": 200}
    task_id = machine.task(request(post, found), exit=2)["task"]["id"]
    machine.worker()
    until(lambda: machine.event_types(task_id).count("task.still_in_doubt") >= 2)

    shop.shows_orders = True

    until(lambda: machine.drives)
    assert (machine.drives, shop.orders) == ([(task_id, "verified_success", None)], 1)


def test_a_worker_leaves_a_backoff_and_comes_back_for_the_retry(machine):
    attempts = []

    @melra.mutation(retries=1)
    def throttled():
        attempts.append(melra.step_key())
        if len(attempts) == 1:
            raise melra.Retry(after=0.5)

    @melra.workflow
    def throttled_flow():
        melra.ask("Go on?", name="go")
        throttled()

    with machine.engine() as engine:
        engine.run(throttled_flow, run_id="run")
    machine.answer("run")
    machine.worker()

    machine.reaches("run")
    assert attempts == [attempts[0]] * 2
    assert machine.claims("run") <= 3


def test_a_parked_undo_is_asked_again(machine):
    answers = [melra.Unknown(), melra.Unknown(), melra.Applied(None)]

    @melra.mutation(check=lambda booked: answers.pop(0))
    def unbook(booked):
        raise OSError("it hung up")

    @melra.mutation(undo=unbook)
    def book():
        pass

    @melra.workflow
    def regretted_flow():
        book()
        raise melra.Fail("on purpose")

    with machine.engine() as engine, pytest.raises(melra.RecoveryRequired):
        engine.run(regretted_flow, run_id="run")
    machine.worker()

    machine.reaches("run", "failed")
    assert machine.inspect("run")["nodes"]["book#1:undo"]["status"] == "compensated"
