"""The crowd's workflows, with async and with plain bodies. The worker loads this with --app."""

import os
import threading
import time
from types import SimpleNamespace

import melra

DAY_SECONDS, POLL_SECONDS, RESULT_BYTES = 86_400, 1, 1_000_000
AWAITED_RESULT = 1_000
# What a measurement shares with its runs. `arrived` holds those that have reached their place.
shared = SimpleNamespace(arrived=set(), gate=None, other_run=None, ready=threading.Event())


@melra.mutation
async def pass_gate(number: int) -> int:
    shared.arrived.add(number)
    await shared.gate.wait()
    return number


@melra.workflow
async def held(number: int) -> int:
    return await pass_gate(number)


@melra.mutation
def clock() -> float:
    """Processes share this clock."""
    return time.monotonic()


@melra.mutation
async def async_clock() -> float:
    return time.monotonic()


@melra.mutation(approval=True)
def approved_clock() -> float:
    return time.monotonic()


@melra.mutation(approval=True)
async def async_approved_clock() -> float:
    return time.monotonic()


@melra.workflow
def sleeper(number: int) -> None:
    shared.arrived.add(number)
    melra.sleep(DAY_SECONDS)


@melra.workflow
async def async_sleeper(number: int) -> None:
    shared.arrived.add(number)
    await melra.sleep(DAY_SECONDS)


@melra.workflow
def asker() -> str:
    return melra.ask("Go on?")


@melra.workflow
async def async_asker() -> str:
    return await melra.ask("Go on?")


@melra.workflow
def waiter(history: int, reply: str) -> tuple[str, float]:
    """Gives the reply, and the time at which the step after it began."""
    for _ in range(history):
        clock()
    if reply == "approval":
        return reply, approved_clock()
    return melra.ask("Go on?"), clock()


@melra.workflow
async def async_waiter(history: int, reply: str) -> tuple[str, float]:
    for _ in range(history):
        await async_clock()
    if reply == "approval":
        return reply, await async_approved_clock()
    return await melra.ask("Go on?"), await async_clock()


@melra.read
def is_ready(number: int) -> bool:
    shared.arrived.add(number)
    return shared.ready.is_set()


@melra.workflow
def poller(number: int) -> int:
    while not is_ready(number):
        melra.sleep(POLL_SECONDS)
    return AWAITED_RESULT + number


@melra.mutation
def wait_until_ready() -> int:
    shared.ready.wait()
    return AWAITED_RESULT


@melra.workflow
def awaited() -> int:
    return wait_until_ready()


@melra.mutation
def wait_for_other_run(number: int) -> int:
    shared.arrived.add(number)
    return shared.other_run.wait().result


@melra.workflow
def dependant(number: int) -> int:
    return wait_for_other_run(number) + number


@melra.workflow
def newcomer() -> float:
    return clock()


@melra.read
def fetch() -> str:
    return os.urandom(RESULT_BYTES // 2).hex()


@melra.workflow
def failing() -> None:
    result = fetch()
    raise melra.Fail(f"{len(result)} bytes were of no use")


@melra.workflow
def large(results: int) -> None:
    for _ in range(results):
        fetch()
    melra.ask("Go on?")


SLEEPERS = {"async": async_sleeper, "plain": sleeper}
ASKERS = {"async": async_asker, "plain": asker}
WAITERS = {"async": async_waiter, "plain": waiter}
