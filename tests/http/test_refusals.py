"""A 4xx is checked against the declared probes, and a 429 is waited out."""

import signal
import time
from email.utils import formatdate

import pytest

from melra.effects.attempt import INTERRUPTED
from melra.effects.http.throttling import seconds_to_wait, wait_out
from tests.engine.harness import DONE, finish
from tests.http.provider import equals, get, hang_up, http, post, probe, reply
from tests.support.documents import node, typed
from tests.support.machine import until

PAID, ABSENT, CREATED = reply(200, {"state": "paid"}), reply(404), reply(201)
PATIENT = {"budget": {"maxDurationMs": 3_600_000}}


def slow_down(after=0):
    return reply(429, headers={"Retry-After": after})


def pay(provider, replies, probes=()):
    declared = [probe(provider.on("GET /paid", *probes))] if probes else []
    return post(provider.on("POST /", *replies), equals("status", 201), reconciliation=declared)


def methods(provider):
    return " ".join(call.command for call in provider.calls)


@pytest.mark.parametrize("refusal", [reply(400), reply(409), slow_down(), slow_down(9999)])
@pytest.mark.parametrize(
    ("before", "after", "ends"),
    [
        (ABSENT, PAID, "verified_success"),
        (ABSENT, hang_up, "recovery_required"),
        (reply(503), PAID, "recovery_required"),
    ],
    ids=["came true", "cannot answer", "may have come true"],
)
def test_a_refusal_is_not_believed_against_a_probe(machine, provider, refusal, before, after, ends):
    sent = pay(provider, [refusal, CREATED], [before, after])
    done = machine.task(sent, "--yes", exit=0 if ends == "verified_success" else 2)
    assert (done["task"]["status"], provider.count("POST")) == (ends, 1)


def test_a_maintenance_page_does_not_confirm_a_refusal(machine, provider):
    sent = pay(provider, [reply(409)], [ABSENT, reply(200, b"<html>Back soon</html>")])
    task = machine.task(sent, "--yes", exit=2)["task"]
    assert task["status"] == "recovery_required"
    assert "not with JSON" in task["error"]


def test_a_refusal_says_so_if_its_probe_could_not_be_asked(machine, provider):
    sent = post(provider.on("POST /", reply(409, {})), probe(provider.url + "/{{json.id}}"))
    task = machine.task(sent, "--yes", exit=2)["task"]
    assert (task["status"], methods(provider)) == ("failed", "POST")
    assert "cannot be asked" in task["error"]


def test_the_body_of_a_refusal_does_not_pass_for_the_result(machine, provider):
    sent = pay(provider, [reply(409, b"in use")], [ABSENT, PAID])
    echo = post(provider.on("POST /next", CREATED), content="${{ nodes.pay.result.content }}")
    run = machine.run(node("pay", sent), node("next", echo, "pay"), exit=2)
    assert (run["nodes"]["pay"]["status"], provider.count("POST")) == (DONE, 1)


@pytest.mark.parametrize(("state", "calls"), [(ABSENT, "GET POST GET"), (PAID, "GET POST")])
def test_a_refusal_stands_if_no_probe_has_come_true(machine, provider, state, calls):
    done = machine.task(pay(provider, [reply(422, b"why")], [state]), "--yes", exit=2)
    assert (done["task"]["status"], done["output"]["content"]) == ("failed", "why")
    assert methods(provider) == calls


@pytest.mark.parametrize(("later", "ends"), [(ABSENT, "failed"), (PAID, "verified_success")])
def test_a_parked_refusal_is_settled_once_its_probe_answers(machine, provider, later, ends):
    sent = pay(provider, [reply(422)], [ABSENT, reply(503), later])
    task = machine.task(sent, "--yes", exit=2)["task"]
    done = machine.melra("run", "--task", task["id"], exit=0 if later is PAID else 2)
    assert (task["status"], done["task"]["status"]) == ("recovery_required", ends)
    assert provider.count("POST") == 1


def test_an_expected_refusal_is_not_failed_by_a_probe_that_cannot_answer(machine, provider):
    paid = probe(provider.on("GET /paid", ABSENT, reply(503)))
    sent = post(provider.on("POST /", reply(409)), equals("status", 409), paid)
    assert machine.task(sent, "--yes", exit=2)["task"]["status"] == "recovery_required"


def test_a_change_is_sent_again_after_its_wait_and_its_probe(machine, provider):
    times = []

    def timed(behaviour):
        return lambda call: (times.append(time.monotonic()), behaviour(call))

    replies = map(timed, [slow_down("0.3"), slow_down(), CREATED])
    machine.task(pay(provider, replies, [ABSENT]), "--yes")
    assert methods(provider) == "GET POST GET POST GET POST"
    assert times[1] - times[0] >= 0.3


def test_a_read_and_a_probe_wait_too(machine, provider):
    paid = probe(provider.on("GET /paid", slow_down("1.1"), PAID), timeoutMs=1000)
    done = machine.task(get(provider.on("GET /", slow_down(), slow_down(), reply()), paid))
    assert (done["task"]["attempts"], len(provider.calls)) == (1, 5)


def test_a_429_that_the_evidence_expects_is_not_waited_out(machine, provider):
    machine.task(post(provider.on("POST /", slow_down()), equals("status", 429)), "--yes")
    assert len(provider.calls) == 1


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize(
    "after", [120, "9" * 400, "Fri, 31 Dec 9999 23:59:59 GMT"], ids=["s", "huge", "date"]
)
def test_a_wait_that_does_not_fit_fails_and_can_be_retried(machine, provider, method, after):
    url = provider.on(f"{method} /", slow_down(after), CREATED)
    run = machine.run(node("a", http(method, url, equals("status", 201))), exit=2)
    task = machine.report(run, "a")["task"]
    assert (task["status"], len(provider.calls)) == ("failed", 1)
    assert "does not fit in budget.maxDurationMs" in task["error"]
    assert machine.melra("workflow", "retry", run["id"], "--yes")["status"] == DONE
    assert len(provider.calls) == 2


def test_a_change_is_not_sent_while_its_baseline_is_throttled(machine, provider):
    run = machine.run(node("a", pay(provider, [CREATED], [slow_down(300), ABSENT])), exit=2)
    assert (machine.task_statuses(run, "a"), methods(provider)) == (["failed"], "GET")
    assert machine.melra("workflow", "retry", run["id"], "--yes")["status"] == DONE
    assert methods(provider) == "GET GET POST"


def test_a_wait_that_takes_most_of_the_budget_is_begun():
    throttled, stop = {"headers": {"retry-after": "100"}}, iter([None, INTERRUPTED])
    assert wait_out(throttled, 1, 30_000, lambda: 120, stop.__next__) is INTERRUPTED


def test_a_server_that_never_relents_uses_up_the_budget_and_leaves_no_doubt(machine, provider):
    sent = pay(provider, [slow_down()]) | {"budget": {"maxDurationMs": 2000}}
    assert machine.task(sent, "--yes", exit=2)["task"]["status"] == "failed"
    assert provider.count("POST") <= 6


def test_a_resend_whose_reply_is_lost_is_in_doubt(machine, provider):
    task = machine.task(pay(provider, [slow_down(), hang_up]), "--yes", exit=2)["task"]
    done = machine.melra("run", "--task", task["id"], exit=2)
    assert (done["task"]["status"], provider.count("POST")) == ("recovery_required", 2)


def test_every_row_of_a_batch_lands_once(machine, provider):
    landed, seen = [], set()

    def second_time(call):
        if call.body in seen:
            landed.append(call.body)
        behaviour = CREATED if call.body in seen else slow_down()
        seen.add(call.body)
        behaviour(call)

    each = post(provider.on("POST /", second_time), content="${{ item }}")
    machine.run(typed("all", "for_each", items="['a', 'b', 'c', 'd', 'e']", body=[each]))
    assert sorted(landed) == [b"a", b"b", b"c", b"d", b"e"]


def waiting(machine, sent):
    run_id = machine.plan(node("pay", sent | PATIENT))
    driver = machine.spawn("workflow", "resume", run_id, "--yes")
    assert "waits 600 s" in driver.stderr.readline()
    return run_id, driver


@pytest.mark.parametrize("probes", [(), [ABSENT]], ids=["bare", "probed"])
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
def test_an_interrupted_wait_leaves_no_doubt(machine, provider, how, probes):
    run_id, driver = waiting(machine, pay(provider, [slow_down(600), CREATED], probes))
    driver.send_signal(how)
    finish(driver)
    assert provider.count("POST") == 1
    assert machine.task_statuses(machine.resume(run_id), "pay") == ["failed", "verified_success"]
    assert provider.count("POST") == 2


def test_a_kill_during_the_wait_does_not_skip_the_probe(machine, provider):
    run_id, driver = waiting(machine, pay(provider, [slow_down(600)], [ABSENT, PAID]))
    driver.kill()
    finish(driver)
    assert (machine.resume(run_id)["status"], provider.count("POST")) == (DONE, 1)


@pytest.mark.parametrize("probes", [(), [ABSENT]], ids=["bare", "probed"])
def test_a_cancel_ends_the_wait(machine, provider, probes):
    run_id, driver = waiting(machine, pay(provider, [slow_down(600)], probes))
    machine.call("workflow", "cancel", run_id)
    _, run, _ = finish(driver)
    assert (run["status"], machine.task_statuses(run, "pay")) == ("cancelled", ["cancelled"])
    assert provider.count("POST") == 1


@pytest.mark.parametrize("how", ["cancel", "ctrl-c"])
def test_a_probes_long_wait_can_be_ended(machine, provider, how):
    paid = probe(provider.on("GET /paid", ABSENT, slow_down(600)))
    run_id, driver = waiting(machine, post(provider.on("POST /", CREATED), paid))
    if how == "cancel":
        machine.call("workflow", "cancel", run_id)
    else:
        driver.send_signal(signal.SIGINT)
    until(lambda: driver.poll() is not None)
    assert machine.task_statuses(machine.inspect(run_id), "pay") == ["recovery_required"]
    assert provider.count("POST") == 1


@pytest.mark.parametrize("how", ["cancel", "ctrl-c"])
def test_a_baselines_wait_can_be_ended_and_nothing_is_sent(machine, provider, how):
    paid = probe(provider.on("GET /paid", slow_down(600), ABSENT), timeoutMs=900_000)
    run_id, driver = waiting(machine, post(provider.on("POST /", CREATED), reconciliation=[paid]))
    if how == "cancel":
        machine.call("workflow", "cancel", run_id)
    else:
        driver.send_signal(signal.SIGINT)
    until(lambda: driver.poll() is not None)
    assert methods(provider) == "GET"
    if how == "ctrl-c":
        assert (machine.resume(run_id)["status"], provider.count("POST")) == (DONE, 1)


@pytest.mark.parametrize(
    ("after", "sends", "seconds"),
    [
        ("7", 1, 7),
        ("1.5", 9, 1.5),
        (formatdate(1090, usegmt=True), 1, 90),
        ("Thu Jan  1 00:18:10 1970", 1, 90),
        (formatdate(0, usegmt=True), 9, 1),
        ("0", 9, 1),
        *((junk, 3, 4) for junk in ("", "soon", "-5", "nan", "1e9", "²", "1 Jan 99999999999 0:0")),
        ("", 99, 32),
    ],
)
def test_how_long_it_waits(after, sends, seconds):
    headers = {"retry-after": after, "date": formatdate(1000, usegmt=True)}
    assert seconds_to_wait(headers, sends) == seconds
