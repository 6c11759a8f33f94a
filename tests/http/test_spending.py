"""A grant's count and spending limits, judged by what the provider was asked for."""

import pytest

from tests.engine.harness import clock_moved, finish
from tests.http.provider import closed_port, hang_up, post, probe, reply
from tests.support.documents import typed


def grant(machine, *more, count=None, **limits):
    paying = {"id": "pay", "capability": "http.post", "effects": ["mutate"]}
    paying |= {"maxOperations": count, "provider": {"name": "bank", **limits}}
    machine.policy(capabilities=[paying, *more], circuitBreaker={"threshold": 0})


def pay(url, amount, *evidence, **spend):
    spend = {"provider": "bank", "amount": amount, "currency": "EUR", **spend}
    return post(url, *evidence, spend=spend)


def denial(machine, request):
    task = machine.task(request, "--yes", "--new", exit=4)["task"]
    assert task["policyDecision"]["reason"] == "capability_not_granted"
    return task["error"]


@pytest.fixture
def url(provider):
    return provider.on("POST /pay", reply())


def test_a_payment_must_name_the_provider_and_stay_within_amount_max(machine, provider, url):
    grant(machine, account="main", amountMax=10)
    assert "provider 'bank'" in denial(machine, post(url))
    assert "provider 'bank'" in denial(machine, pay(url, 1, provider="other", account="main"))
    assert "account 'main'" in denial(machine, pay(url, 1))
    assert "amountMax of 10, not 10.01" in denial(machine, pay(url, 10.01, account="main"))
    machine.task(pay(url, 10, account="main"), "--yes")
    assert len(provider.calls) == 1


def test_daily_max_is_exact_and_rolls(machine, provider, url):
    grant(machine, dailyMax=0.3)
    machine.task(pay(url, 0.1), "--yes")
    with clock_moved(hours=23):
        machine.task(pay(url, 0.2, currency="USD"), "--yes")
        assert "has 0 left" in denial(machine, pay(url, 0.01))
    with clock_moved(hours=25):
        assert "has 0.1 left" in denial(machine, pay(url, 0.2))
        machine.task(pay(url, 0.1), "--yes")
    assert len(provider.calls) == 3


@pytest.mark.parametrize("limit", [{"count": 1}, {"dailyMax": 5}], ids=str)
def test_only_what_is_known_not_to_have_happened_is_given_back(machine, provider, limit):
    grant(machine, **limit)
    url = provider.on("POST /pay", reply(402), hang_up, reply())
    machine.task(pay(closed_port(), 5), "--yes", exit=2)
    machine.task(pay(url, 5), "--yes", exit=2)
    doubted = machine.task(pay(url, 5), "--yes", exit=2)["task"]
    denial(machine, pay(url, 5))
    machine.melra("resolve", doubted["id"], "--as", "not-applied")
    machine.task(pay(url, 5), "--yes")
    assert len(provider.calls) == 3


def test_a_payment_that_waited_for_approval_meets_the_limit_as_it_is_now(machine, provider, url):
    grant(machine, dailyMax=5)
    waiting = machine.task(pay(url, 5), exit=3)["task"]
    machine.task(pay(url, 5), "--yes")
    machine.melra("run", "--task", waiting["id"], "--yes", exit=4)
    assert len(provider.calls) == 1


def test_a_probe_needs_a_grant_and_uses_none_of_it(machine, provider, url):
    sent = pay(url, 1, probe(provider.on("GET /", reply(200, {"state": "paid"}))))
    grant(machine)
    assert "for its evidence" in denial(machine, sent)
    grant(
        machine, {"id": "look", "capability": "http.get", "effects": ["read"], "maxOperations": 1}
    )
    for _ in range(2):
        machine.task(sent, "--yes")
    assert (provider.count("POST"), provider.count("GET")) == (2, 4)


def test_items_that_start_together_cannot_overspend(machine, provider, url):
    grant(machine, dailyMax=10)
    body = [pay(url, "${{ item }}")]
    machine.run(typed("all", "for_each", items="`[4, 4, 4, 4]`", body=body), exit=2)
    assert len(provider.calls) == 2


@pytest.mark.parametrize("limit", [{"count": 2}, {"dailyMax": 10}], ids=str)
def test_a_limit_holds_across_processes_a_prune_and_a_rebuild(machine, provider, limit):
    racers, url = 4, provider.on("POST /pay", reply())

    def until_all_have_passed_policy(call):
        # A baseline is taken between the first look at the grant and the intent.
        while provider.count("GET") < racers and not provider.closing.wait(0.005):
            pass
        reply(200, {"state": "paid"})(call)

    grant(machine, {"id": "look", "capability": "http.get", "effects": ["read"]}, **limit)
    gate = probe(provider.on("GET /", until_all_have_passed_policy), timeoutMs=100_000)
    saved = machine.save(pay(url, 4) | {"reconciliation": [gate]})
    processes = [machine.spawn("run", "--request", saved, "--yes") for _ in range(racers)]
    assert sorted(finish(each)[0] for each in processes) == [0, 0, 4, 4]

    machine.melra("log", "rebuild")
    denial(machine, pay(url, 4))
    with clock_moved(hours=2):
        assert machine.melra("log", "prune", "--older-than", "1h")["tasks"] == racers + 1
        denial(machine, pay(url, 4))
        machine.melra("log", "rebuild")
        denial(machine, pay(url, 4))
    assert provider.count("POST") == 2
