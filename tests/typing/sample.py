"""A user's module. It is checked, never run. A line that ends in `# wrong` must be an error."""

import sqlite3
from collections.abc import Coroutine
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, assert_type

import melra


@dataclass
class Charge:
    cents: int


def find(cents: int) -> melra.Applied[Charge] | melra.NotApplied | melra.Unknown:
    return melra.Applied(Charge(cents))


def refund(charge: Charge) -> None: ...


@melra.read
def load(order: str, *, fresh: bool = False) -> int:
    return 1


@melra.read(retries=3, backoff=timedelta(seconds=1))
async def fetch(order: str) -> bytes:
    return b""


@melra.idempotent
async def upsert(order: str) -> bool:
    return True


@melra.idempotent(name="saving", timeout=1.5)
def save(order: str) -> float:
    return 1.0


@melra.mutation
async def notify(order: str) -> str:
    return melra.step_key()


@melra.mutation(check=find, undo=refund, fails_on=(KeyError, OSError), approval=True)
def charge(cents: int) -> Charge:
    return Charge(cents)


@melra.workflow
def checkout(order: str) -> Charge:
    assert_type(load(order, fresh=True), int)
    assert_type(save(order), float)
    assert_type(load.named("first")(order), int)
    assert_type(load.fn(order), int)
    assert_type(charge.map([1], concurrency=2, key=str), list[Charge])
    assert_type(charge.map([1], return_exceptions=True), list[Charge | Exception])
    load(1)  # wrong
    load(order, stale=True)  # wrong
    save()  # wrong
    charge("1")  # wrong
    load.named("first")(1)  # wrong
    load.fn(1)  # wrong
    charge.map([1], concurrency="2")  # wrong
    return assert_type(charge(1), Charge)


@melra.workflow(name="gathering")
async def gather(order: str) -> bytes:
    assert_type(await upsert(order), bool)
    assert_type(await notify.named("first")(order), str)
    assert_type(await fetch.fn(order), bytes)
    await assert_type(fetch.map([order]), Coroutine[Any, Any, list[bytes]])
    assert_type(await fetch.map([order], return_exceptions=True), list[bytes | Exception])
    assert_type(await gather.map([order]), list[bytes])
    await fetch(1)  # wrong
    await gather(1)  # wrong
    return assert_type(await fetch(order), bytes)


@melra.transaction(lambda: sqlite3.connect("shop.db"), retries=1)
def reserve(db: sqlite3.Connection, sku: str) -> int:
    return 1


class Till:
    def connect(self) -> sqlite3.Connection:
        return sqlite3.connect("shop.db")

    @melra.transaction(connect)
    async def sell(self, db: sqlite3.Connection, sku: str) -> int:
        return 1


async def sell(till: Till, engine: melra.Engine) -> None:
    assert_type(reserve("a"), int)
    assert_type(await till.sell("a"), int)
    assert_type(melra.prune_transactions(engine, till.connect), int)
    reserve(1)  # wrong
    await till.sell(1)  # wrong


def main() -> None:
    assert_type(checkout.map(["a"]), list[Charge])
    melra.register_codec(Charge, lambda charge: charge.cents, Charge)
    with melra.Engine(".melra") as engine:
        assert_type(engine.run(checkout, "a", run_id="a").result, Charge)
        assert_type(engine.run(gather, "a").result, bytes)
        assert_type(engine.start(checkout, "a").wait(1), melra.Run[Charge])
        engine.run(refund)  # wrong
        engine.run(checkout, "a", run_id=1)  # wrong
    checkout(1)  # wrong
    melra.read(retries="3")  # wrong
    melra.mutation(retries="3")  # wrong
    melra.mutation(fails_on=int)  # wrong
    melra.step(refund)  # wrong


async def serve() -> None:
    async with melra.AsyncEngine() as engine:
        assert_type((await engine.run(checkout, "a")).result, Charge)
        assert_type((await engine.run(gather, "a")).result, bytes)
        handle = await engine.start(gather, "a")
        assert_type(await handle.wait(), melra.Run[bytes])
        await engine.run(refund)  # wrong
