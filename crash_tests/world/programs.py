"""The Python workflows under test. Each step is named for what recovery may rely on."""

import asyncio

import melra
from crash_tests.world.effects import UNDO, command
from crash_tests.world.ledger import Entry
from crash_tests.world.site import Site


def land(effect):
    Site.here().ledger.add(Entry.LANDED, effect)
    return effect


def look_up(effect: str):
    landed = effect in Site.here().ledger.count(Entry.LANDED)
    return melra.Applied(effect) if landed else melra.NotApplied()


async def look_up_async(effect: str):
    await asyncio.sleep(0)
    return look_up(effect)


def look_up_undo(effect: str):
    return look_up(UNDO + effect)


@melra.read
def read(effect: str) -> str:
    return effect


@melra.idempotent
def idempotent(effect: str) -> str:
    return land(effect)


@melra.mutation(check=look_up_undo)
def undo_with_check(effect: str) -> str:
    return land(UNDO + effect)


def undo_without_check(effect: str) -> str:
    return land(UNDO + effect)


@melra.mutation(check=look_up, undo=undo_with_check)
def with_check(effect: str) -> str:
    return land(effect)


@melra.mutation(undo=undo_without_check)
def without_check(effect: str) -> str:
    return land(effect)


@melra.mutation(check=look_up, approval=True)
def with_approval(effect: str) -> str:
    return land(effect)


@melra.mutation(check=look_up, fails_on=PermissionError)
def declined(effect: str) -> str:
    raise PermissionError(effect)


@melra.mutation(check=look_up_async)
async def async_with_check(effect: str) -> str:
    await asyncio.sleep(0)
    return land(effect)


@melra.mutation
async def async_without_check(effect: str) -> str:
    await asyncio.sleep(0)
    return land(effect)


@melra.workflow
def plain() -> list[str]:
    return [read("price"), with_check("charge"), idempotent("upsert"), without_check("email")]


@melra.workflow
def fanning_out() -> list[str]:
    return with_check.map(["north", "south", "west"], concurrency=2)


@melra.workflow
def asking() -> list[str]:
    answer = melra.ask("Ship it?", name="ship", choices=["yes", "no"])
    melra.effect(command("label", reconciled=True))
    return [answer, with_approval("parcel")]


@melra.workflow
def undoing() -> None:
    with_check("reserve")
    without_check("notify")
    declined("pay")


@melra.workflow
async def awaiting() -> list[str]:
    both = await asyncio.gather(async_with_check("left"), async_without_check("right"))
    mapped = await async_with_check.map(["up", "down"])
    return [*both, *mapped, await melra.ask("Done?", name="done")]
