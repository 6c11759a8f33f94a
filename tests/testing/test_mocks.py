"""`TestEngine`: its store, its mocks and its record of calls."""

import asyncio
import functools
import os
import sqlite3
import sys
import tomllib
from dataclasses import dataclass
from unittest.mock import ANY, Mock, call

import pytest

import melra
from melra.testing import AsyncTestEngine, TestEngine
from tests.support.machine import ROOT

real = []


class Declined(Exception):
    pass


@dataclass
class Basket:
    items: list[str]


def refund(charge_id):
    real.append("refund")


def find_charge(amount, currency="EUR"):
    real.append("check")
    return melra.Applied("found")


@melra.mutation(check=find_charge, undo=refund, fails_on=Declined)
def kit_charge(amount: int, currency: str = "EUR") -> str:
    real.append("charge")
    return melra.step_key()


@melra.read(retries=3, backoff=3600)
def kit_price(basket: Basket) -> int:
    basket.items.clear()
    real.append("price")
    return 1


@melra.read
async def kit_quote(airline: str) -> int:
    real.append("quote")
    return 1


class Till:
    @melra.mutation(undo=lambda receipt: real.append("void"))
    def kit_ring(self, amount: int) -> str:
        real.append("ring")
        return "real"


@melra.workflow
def kit_pay(amount: int, then: str = "") -> str:
    charge_id = kit_charge(amount)
    if then == "fail":
        raise melra.Fail("out of stock")
    if then == "ask":
        melra.ask("Ship?", name="ship")
    return charge_id


@melra.workflow
def kit_total() -> int:
    return kit_price(Basket(["tea"]))


@pytest.fixture
def engine():
    real.clear()
    with TestEngine() as made:
        yield made


def test_the_store_is_a_throwaway_whatever_the_environment_says(tmp_path, monkeypatch):
    (policy := tmp_path / "policy.json").write_text("not a policy")
    monkeypatch.setenv("MELRA_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("MELRA_DATABASE_URL", f"postgresql:///real?host={tmp_path}")
    monkeypatch.setenv("MELRA_POLICY", str(policy))
    monkeypatch.setenv("MELRA_PAYLOAD_KEY", "not a key")
    monkeypatch.setenv("MELRA_MODE", "enforced")
    with TestEngine() as engine, TestEngine() as other:
        assert engine.run(kit_total).result == 1
        assert other.runs() == []
        assert (home := engine._embedding.runtime.settings.home).is_dir()
    assert os.listdir(tmp_path) == ["policy.json"]
    assert not home.parent.exists()


def test_a_mock_is_only_its_own_engines(engine, tmp_path):
    engine.mock(kit_charge, returns="ch_1")
    assert engine.run(kit_pay, 5).result == "ch_1"
    assert real == []
    with TestEngine() as other, melra.Engine(tmp_path) as ordinary:
        assert "ch_1" not in (other.run(kit_pay, 6).result, ordinary.run(kit_pay, 7).result)
    assert (real, engine.calls(kit_charge)) == (["charge"] * 2, [call(5)])


def test_calls_are_equal_however_they_are_spelled_and_a_replay_adds_none(engine):
    run = engine.run(kit_pay, 5, "ask")
    engine.answer(run.id, "ship", "yes")
    assert engine.resume(run.id).status == "verified_complete"
    (made,) = engine.calls(kit_charge)
    for same in (call(5), call(amount=5), call(5, "EUR"), call(currency=ANY, amount=5), ANY):
        assert (made == same, same == made, made != same) == (True, True, False)
    for other in (call(6), call(5, "USD"), call(), call(5, colour="red"), 5):
        assert (made == other, other == made, made != other) == (False, False, True)
    assert (made.args, made.kwargs, repr(made)) == ((5, "EUR"), {}, "call(5, 'EUR')")


def test_a_call_is_kept_as_it_was_before_the_step_changed_it(engine):
    engine.run(kit_total)
    assert engine.calls(kit_price) == [call(Basket(["tea"]))]


def test_retries_stay_and_take_the_outcomes_in_turn(engine):
    engine.mock(kit_price, side_effect=[OSError("down"), OSError, 7])
    assert engine.run(kit_total).result == 7
    assert len(engine.calls(kit_price)) == 3
    with pytest.raises(melra.UsageError, match="the mock of kit_price has no outcome left"):
        engine.run(kit_total)


def test_the_undo_stays_and_can_be_mocked_too(engine):
    engine.mock(kit_charge, returns="ch_1")
    for _ in range(2):
        with pytest.raises(melra.RunFailed, match="out of stock"):
            engine.run(kit_pay, 5, "fail")
        engine.mock(refund)
    assert engine.calls(refund) == engine.calls("kit_charge.undo") == [call("ch_1")] * 2
    assert real == ["refund"]


def test_the_check_stays_and_can_be_mocked_too(engine):
    engine.mock(kit_charge, raises=Declined("no funds"))
    with pytest.raises(melra.RunFailed, match="no funds"):
        engine.run(kit_pay, 5)
    engine.mock(kit_charge, raises=TimeoutError)
    assert engine.run(kit_pay, 6).result == "found"
    engine.mock(find_charge, returns=melra.Unknown("down"))
    with pytest.raises(melra.RecoveryRequired, match="its check says: down"):
        engine.run(kit_pay, 7)
    assert (real, engine.calls(find_charge)) == (["check"], [call(6), call(7)])


def test_approval_stays(engine):
    @melra.mutation(approval=True)
    def kit_wire(amount: int) -> None: ...

    @melra.workflow
    def kit_wiring() -> None:
        kit_wire(5)

    engine.mock(kit_wire, side_effect=(spy := Mock(return_value=None)))
    run = engine.run(kit_wiring)
    assert (run.status, engine.calls(kit_wire)) == ("awaiting_approval", [])
    engine.approve(run.waiting[0].task_id)
    assert engine.handle(run.id).wait().status == "verified_complete"
    spy.assert_called_once_with(5)


async def _doubled(airline):
    await asyncio.sleep(0)
    return 2 * len(airline)


@pytest.mark.parametrize(
    "how", [{"returns": 4}, {"side_effect": _doubled}, {"side_effect": [4] * 4}]
)
def test_an_async_step_is_mocked_in_a_body_a_map_and_another_step(engine, how):
    @melra.read
    async def kit_outer() -> int:
        return await kit_quote("in")

    @melra.workflow
    async def kit_quotes() -> list[int]:
        return [await kit_quote("up"), *await kit_quote.map(["ab", "ab"]), await kit_outer()]

    engine.mock(kit_quote, **how)
    assert (engine.run(kit_quotes).result, real) == ([4] * 4, [])
    assert engine.calls(kit_quote) == [call("up"), call("ab"), call("ab"), call("in")]


def test_a_method_is_mocked_for_all_instances_or_for_one(engine):
    one, other = Till(), Till()

    @melra.workflow
    def kit_tills() -> list[str]:
        return [one.kit_ring(1), other.kit_ring(2)]

    engine.mock(one.kit_ring, returns="one")
    assert engine.run(kit_tills).result == ["one", "real"]
    engine.mock(Till.kit_ring, side_effect=lambda amount: f"all {amount}")
    assert engine.run(kit_tills).result == ["all 1", "all 2"]
    assert engine.calls(other.kit_ring) == [call(amount=2)] * 2
    assert engine.calls(Till.kit_ring) == [call(1), call(2)] * 2


def test_a_mocked_transaction_opens_no_connection(engine, tmp_path):
    @melra.transaction(lambda: sqlite3.connect(tmp_path / "shop.db"))
    def kit_reserve(db, sku: str) -> int:
        return 1

    @melra.workflow
    def kit_reserving() -> int:
        return kit_reserve("tea")

    engine.mock(kit_reserve, side_effect=lambda sku: len(sku))
    assert (engine.run(kit_reserving).result, os.listdir(tmp_path)) == (3, [])
    assert engine.calls(kit_reserve) == [call(sku="tea")]


def test_a_step_is_found_behind_a_decorator_and_in_a_definition(engine):
    traced = functools.wraps(kit_quote)(lambda *args: kit_quote(*args))
    engine.mock(traced, returns=9)
    operation = {"kind": "python", "action": "call", "function": "kit_quote", "args": ["up"]}
    node = {"id": "a", "type": "operation", "request": {"goal": "Ask", "operation": operation}}
    run = engine.resume(engine.plan({"name": "quoting", "nodes": [node]}).id)
    assert (run.status, real, engine.calls(traced)) == ("verified_complete", [], [call("up")])


@pytest.mark.parametrize(
    ("target", "how", "words"),
    [
        (kit_pay, {}, "kit_pay is a workflow"),
        (print, {}, "print is none of those"),
        (None, {}, "None is none of those"),
        ("kit_chrage", {}, "'kit_chrage' is none of those"),
        (kit_charge, {"returns": None, "raises": OSError}, "mock of kit_charge only one of"),
        (kit_charge, {"raises": "no"}, "must be an exception or its class, not 'no'"),
        (kit_charge, {"side_effect": "ch_1"}, "for the one value 'ch_1', use returns="),
    ],
)
def test_a_bad_mock_is_refused(engine, target, how, words):
    with pytest.raises(melra.UsageError, match=words):
        engine.mock(target, **how)


def test_a_bare_function_has_a_step_key_only_while_the_engine_is_open():
    with TestEngine() as engine:
        assert kit_charge.fn(1) == kit_charge.fn(2) == melra.step_key()
        melra.emit("progress", melra.current().run_id)
        keys = {melra.step_key(), melra.step_key(original=True), melra.step_key(attempt=True)}
        assert len({*keys, engine.run(kit_pay, 5).result}) == 4
        with pytest.raises(melra.UsageError, match="kit_charge was called outside a run"):
            kit_charge(1)
        with pytest.raises(melra.UsageError, match="works only in a run's step"):
            engine.run(melra.workflow(name="kit_keyed")(lambda: melra.step_key()))
    with pytest.raises(melra.UsageError, match="works only in a run's step"):
        kit_charge.fn(1)
    with pytest.raises(melra.UsageError, match="has been closed"):
        engine.mock(kit_charge)


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_the_async_engine_mocks_and_skips_with_steps_on_the_callers_loop(backend):
    import anyio

    @melra.workflow
    async def kit_later() -> int:
        await melra.sleep(86_400)
        price = await kit_quote("up")
        try:
            return await melra.ask("Book?", timeout=3600)
        except melra.TimedOut:
            return price

    async def main():
        heard = anyio.Event()

        async def quote(airline):
            await anyio.sleep(0.01)
            heard.set()
            return 4

        async with AsyncTestEngine() as engine:
            engine.mock(kit_quote, side_effect=quote)
            began, run = engine.now(), await engine.run(kit_later)
            assert (run.status, heard.is_set()) == ("awaiting_input", True)
            await engine.skip(3600, schedules=[])
            assert (await engine.get(run.id)).result == 4
            assert (engine.calls(kit_quote), (engine.now() - began).days) == ([call("up")], 1)

    anyio.run(main, backend=backend)


A_USERS_TESTS = """
import sys
loaded = [name for name in ("apsw", "msgspec", "melra.testing.engine") if name in sys.modules]

import melra
from melra.testing import TestEngine

@melra.workflow
def nap() -> None:
    melra.sleep(86_400)

def test_the_plugin_loads_nothing():
    assert loaded == []

def test_the_fixture(melra_engine):
    assert isinstance(melra_engine, TestEngine)
    assert melra_engine.run(nap).status == "verified_complete"
"""


def test_pytest_has_the_fixture_and_collects_no_class(machine):
    (machine.work / "test_mine.py").write_text(A_USERS_TESTS)
    machine.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    flags = ["-q", "-W", "error", "-p", project["entry-points"]["pytest11"]["melra"]]
    done = machine.call("-B", "-m", "pytest", *flags, program=[sys.executable])
    assert (done.returncode, "2 passed" in done.stdout) == (0, True), done.stdout
    assert not machine.home.exists()
