"""`http_resource_matches`, as evidence and to settle doubt."""

import pytest

import melra
from tests.engine.harness import DONE, finish
from tests.http.provider import (
    closed_port,
    endless,
    equals,
    get,
    hang_up,
    post,
    probe,
    reply,
    stall,
)
from tests.support.documents import node, typed
from tests.support.machine import until

PAID, OPEN, ABSENT = reply(200, {"state": "paid"}), reply(200, {"state": "open"}), reply(404)


def look_again(machine, task, exit):
    return machine.melra("run", "--task", task["id"], exit=exit)


@pytest.mark.parametrize(
    ("answer", "ends"),
    [
        (PAID, "verified_success"),
        (OPEN, "partial"),
        (ABSENT, "partial"),
        (reply(200, b"<html>"), "recovery_required"),
        (reply(404, b"<html>"), "partial"),
        (reply(200, {}), "partial"),
        (reply(503, {"state": "paid"}), "recovery_required"),
        (reply(429, headers={"Retry-After": 3600}), "recovery_required"),
        (hang_up, "recovery_required"),
        (stall, "recovery_required"),
        (reply(401), "recovery_required"),
        (reply(200, {"pad": "a" * 2**21, "state": "open"}), "partial"),
        (reply(200, b'{"state": "paid", "by": "\xff"}'), "recovery_required"),
    ],
)
def test_a_second_channel_decides(machine, provider, other, answer, ends):
    url = provider.on("POST /pay", reply(201, {"id": "a/b c"}))
    other.on("GET /payments/a%2Fb%20c", answer)
    timeout = {"timeoutMs": 200} if answer is stall else {}
    sent = post(url, probe(other.url + "/payments/{{json.id}}", **timeout))
    done = machine.task(sent, "--yes", exit=0 if answer is PAID else 2)
    (item,) = done["receipt"]["evidence"]
    assert (done["task"]["status"], item["strength"]) == (ends, "independent")
    assert (len(provider.calls), other.connections) == (1, 1)


@pytest.mark.parametrize("state", ["paid", "open"])
def test_a_probe_neither_passes_nor_fails_on_a_reply_that_was_cut(machine, provider, state):
    head = b'HTTP/1.1 200 OK\r\n\r\n{"state": "%b"}' % state.encode()
    paid = probe(provider.on("GET /a", endless(head, b" " * 2**20)))
    done = machine.task(get(provider.on("GET /", reply()), paid), exit=2)
    (item,) = done["receipt"]["evidence"]
    assert item["inconclusive"]
    assert "was cut at 67,108,864 bytes" in item["summary"]


def test_a_probe_is_not_sent_to_an_id_that_was_cut(machine, provider):
    url = provider.on("POST /", reply(201, b"4711"))
    sent = post(url, probe(provider.url + "/{{content}}"), maxResponseBytes=2)
    assert "was cut" in machine.task(sent, "--yes", exit=2)["task"]["error"]
    assert provider.count("GET") == 0


@pytest.mark.parametrize(
    ("headers", "is_stored"),
    [
        ({"Age": "30"}, True),
        ({"Age": "0", "X-Cache": "MISS, HIT"}, True),
        ({"X-Cache": "TCP_MEM_HIT from a"}, True),
        ({"CF-Cache-Status": "STALE"}, True),
        ({"Cache-Status": "edge; hit"}, True),
        ({"X-Varnish": "32770 3"}, True),
        ({"Warning": '110 - "Response is Stale"'}, True),
        ({"Age": "0", "X-Cache": "Miss from white.test", "X-Varnish": "32770"}, False),
        ({"X-Cache": "RefreshHit from a", "Cache-Status": "edge; fwd=stale"}, False),
        ({"Cache-Control": "max-age=60, stale-if-error=60"}, False),
    ],
)
def test_a_probe_is_never_answered_by_a_cache(machine, provider, headers, is_stored):
    paid = probe(provider.on("GET /a", ABSENT, reply(200, {"state": "paid"}, headers)))
    sent = post(provider.on("POST /", reply()), paid)
    task = machine.task(sent, "--yes", exit=2 if is_stored else 0)["task"]
    assert task["status"] == ("recovery_required" if is_stored else "verified_success")
    asked = ["no-cache" in call.headers.get("Cache-Control", "") for call in provider.calls]
    assert asked == [True, False, True]


def test_a_probe_that_had_no_answer_is_asked_again(machine, provider):
    provider.on("GET /7", reply(503), PAID)
    sent = post(
        provider.on("POST /", reply(201, {"id": 7})), probe(provider.url + "/{{ json.id }}")
    )
    task = machine.task(sent, "--yes", exit=2)["task"]
    assert look_again(machine, task, 0)["task"]["status"] == "verified_success"
    assert provider.count("POST") == 1


@pytest.mark.parametrize("body", [{}, {"id": None}, {"id": ""}, {"id": ".."}, {"id": [1]}, b"<"])
def test_a_result_with_no_usable_id_is_not_probed(machine, provider, body):
    sent = post(provider.on("POST /", reply(201, body)), probe(provider.url + "/a/{{json.id}}"))
    task = machine.task(sent, "--yes", exit=2)["task"]
    assert (task["status"], provider.count("GET")) == ("partial", 0)
    assert "json.id" in task["error"]


def test_a_result_cannot_choose_the_host(machine, provider):
    sent = machine.save(post(provider.url, probe(provider.url + "{{json.id}}")))
    assert "only after its host" in machine.error("run", "--request", sent)


def test_a_read_whose_probe_has_no_answer_is_partial(machine, provider):
    sent = get(provider.on("GET /", reply()), probe(closed_port()))
    assert machine.task(sent, exit=2)["task"]["status"] == "partial"


@pytest.mark.parametrize("trouble", [hang_up, reply(502)], ids=["hang-up", "502"])
@pytest.mark.parametrize("before", [ABSENT, OPEN], ids=["absent", "open"])
def test_a_probe_that_turned_true_settles_doubt(machine, provider, before, trouble):
    paid = probe(provider.on("GET /a", before, PAID))
    done = machine.task(post(provider.on("POST /", trouble), reconciliation=[paid]), "--yes")
    assert done["receipt"]["reconciled"]
    assert provider.count("POST") == 1


UNPROVEN = {
    "already true": (PAID, PAID),
    "no answer before": (reply(503), PAID),
    "not let in before": (reply(401), PAID),
    "from a cache before": (reply(404, headers={"Age": "9"}), PAID),
    "redirected before": (reply(302), PAID),
    "still false": (ABSENT, ABSENT),
    "no answer after": (ABSENT, hang_up),
}


@pytest.mark.parametrize("how", UNPROVEN)
def test_any_other_probe_leaves_it_in_doubt(machine, provider, how):
    sent = post(provider.on("POST /", hang_up), probe(provider.on("GET /a", *UNPROVEN[how])))
    task = machine.task(sent, "--yes", exit=2)["task"]
    assert look_again(machine, task, 2)["task"]["status"] == "recovery_required"
    assert provider.count("POST") == 1


def test_a_change_that_lands_late_is_found_at_the_next_look(machine, provider):
    sent = post(provider.on("POST /", hang_up), probe(provider.on("GET /a", ABSENT, ABSENT, PAID)))
    task = machine.task(sent, "--yes", exit=2)["task"]
    assert look_again(machine, task, 0)["receipt"]["reconciled"]
    assert provider.count("POST") == 1


def test_a_probe_that_needs_the_lost_result_cannot_settle_doubt(machine, provider):
    sent = post(provider.on("POST /", hang_up), probe(provider.url + "/{{json.id}}"))
    task = machine.task(sent, "--yes", exit=2)["task"]
    assert "needs the lost result" in task["error"]
    assert provider.count("GET") == 0


@pytest.mark.parametrize(
    ("changes", "probes", "is_rival"),
    [
        ("/a", None, True),
        ("/a?ref=1", None, True),
        ("/pay", "/b/../a?ref=1#f", True),
        ("/pay", "/a?ref=2", False),
    ],
)
def test_a_rival_task_may_be_the_cause(machine, provider, changes, probes, is_rival):
    looked_at = provider.on("GET /a", ABSENT) + ("?ref=1" if "?" in changes or probes else "")
    first = post(provider.on("POST /pay", hang_up, reply()), probe(looked_at))
    task = machine.task(first, "--yes", exit=2)["task"]
    provider.on("GET /a", PAID)
    provider.on("POST /a", reply())
    evidence = [probe(provider.url + probes)] if probes else []
    rival = machine.task(post(provider.url + changes, *evidence), "--yes")["task"]
    task = look_again(machine, task, 2 if is_rival else 0)["task"]
    assert (rival["id"] in task.get("error", "")) is is_rival


def test_a_fan_out_to_one_endpoint_is_reconciled_item_by_item(machine, provider):
    def take_and_hang_up(call):
        provider.on(f"GET /pay/{call.body.decode()}", PAID)

    url = provider.on("POST /pay", take_and_hang_up)
    each = post(url, probe(url + "/${{ item }}"), content="${{ item }}")
    run = machine.run(typed("all", "for_each", items="['a', 'b', 'c', 'd']", body=[each]))
    assert (run["status"], provider.count("POST")) == (DONE, 4)


@pytest.mark.parametrize("lands", [True, False])
def test_a_kill_after_sending_never_sends_again(machine, provider, lands):
    paid = probe(provider.on("GET /a", ABSENT, PAID if lands else ABSENT))
    sent = post(provider.on("POST /", stall), equals("status", 201), reconciliation=[paid])
    run_id = machine.plan(node("pay", sent))
    driver = machine.spawn("workflow", "resume", run_id, "--yes")
    until(lambda: provider.count("POST"))
    driver.kill()
    finish(driver)
    run = machine.resume(run_id, exit=0 if lands else 2)
    assert run["status"] == (DONE if lands else "recovery_required")
    assert provider.count("POST") == 1


def test_a_kill_after_connecting_and_before_sending_gets_a_fresh_task(machine, provider):
    run_id = machine.plan(node("pay", post(provider.on("POST /", reply()))))
    machine.die_resuming("begin", run_id)
    until(lambda: provider.connections)
    assert provider.calls == []
    assert machine.task_statuses(machine.resume(run_id), "pay") == ["failed", "verified_success"]
    assert provider.count("POST") == 1


def test_a_retry_verifies_again_what_the_provider_was_slow_to_show(machine, provider):
    paid = probe(provider.on("GET /a", ABSENT, ABSENT, PAID))
    run = machine.run(node("pay", post(provider.on("POST /", reply()), paid)), exit=2)
    assert machine.melra("workflow", "retry", run["id"])["status"] == DONE
    assert provider.count("POST") == 1


@melra.workflow
def pay(url: str) -> int:
    return melra.effect(post(url, reconciliation=[probe(url)]))["status"]


def test_a_python_body_is_parked_by_a_lost_reply_and_never_sends_again(machine, provider):
    url = provider.on("POST /", reply(201), hang_up)
    policy = machine.policy(preapproved=[{"capability": "http.post"}])
    with melra.Engine(machine.home, workspace=machine.work, policy=policy) as engine:
        assert engine.run(pay, url).result == 201
        for _ in range(2):
            with pytest.raises(melra.RecoveryRequired):
                engine.run(pay, url, run_id="lost")
    assert provider.count("POST") == 2


@pytest.mark.parametrize(("before", "ends"), [(PAID, "failed"), (OPEN, "verified_success")])
def test_a_refusal_stands_unless_the_probe_has_come_true_since(machine, provider, before, ends):
    sent = post(provider.on("POST /", reply(403)), probe(provider.on("GET /", before, PAID)))
    assert machine.task(sent, "--yes", exit=0 if before is OPEN else 2)["task"]["status"] == ends


def test_a_5xx_that_only_part_of_its_evidence_accepts_is_doubt(machine, provider):
    url = provider.on("POST /", reply(500, {"id": "m1"}))
    sent = post(url, equals("json.id", "m1"), probe(provider.on("GET /", OPEN, OPEN, PAID)))
    task = machine.task(sent, "--yes", exit=2)["task"]
    assert task["status"] == "recovery_required"
    assert look_again(machine, task, 0)["task"]["status"] == "verified_success"
    assert provider.count("POST") == 1
