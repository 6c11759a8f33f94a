"""A pipeline that several processes share. Its effects go to `ledger` in the current directory.

An effect whose name begins with `slow` keeps running until `Machine.release(name)`.
"""

import asyncio
import os
import sys
import time
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

import melra

FILE = __file__


def land(name):
    with open("ledger", "a") as ledger:
        ledger.write(name + "\n")
    return name


def gate(name):
    """A path that exists once the effect may end."""
    return Path(f"{name}.go" if name.startswith("slow") else ".").absolute()


def find(name):
    landed = Path("ledger").exists() and name in Path("ledger").read_text().split()
    return melra.Applied(name) if landed else melra.NotApplied()


def perform(name: str) -> str:
    released = gate(name)
    land(name)
    while not released.exists():
        time.sleep(0.005)
    return name


async def perform_async(name: str) -> str:
    released = gate(name)
    land(name)
    while not released.exists():
        await asyncio.sleep(0.005)
    return name


def refund(name):
    land(f"undo-{name}")


checked = melra.mutation(name="shop_checked", check=find, undo=refund)(perform)
unchecked = melra.mutation(name="shop_unchecked")(perform)
guarded = melra.mutation(name="shop_guarded", approval=True)(perform)
checked_async = melra.mutation(name="shop_checked_async", check=find)(perform_async)
unchecked_async = melra.mutation(name="shop_unchecked_async")(perform_async)


@dataclass
class Receipt:
    number: int
    total: Decimal


@melra.mutation(name="shop_lossy")
def lossy() -> Receipt:
    land("lossy")
    raise TimeoutError("no reply")


@melra.mutation(name="shop_ship", fails_on=FileNotFoundError)
def ship() -> str:
    return land(Path("address").read_text())


@melra.read(name="shop_describe")
def describe(count: int, price: Decimal, day: date, rush: bool = False) -> str:
    return repr((count, price, day, rush))


@melra.mutation(name="shop_talk")
def talk(by_child: bool = False) -> str:
    if by_child:
        os.system("echo chatter")
    else:
        print("chatter")
    return "said"


@melra.mutation(name="shop_sign_in", approval=True)
def sign_in(user: str, password: str) -> dict[str, str]:
    return {"user": user, "token": password[::-1]}


@melra.verifier("shop_value_is")
def value_is(result, params):
    return result["value"] == params["wanted"]


@melra.workflow
def order(name: str) -> list[str]:
    return [checked(name), checked("last")]


@melra.workflow
def approved() -> list[str]:
    return [checked("first"), guarded("guarded")]


@melra.workflow
def asked() -> str:
    checked("first")
    return checked(melra.ask("Which size?", name="size", choices=["small", "large"]))


@melra.workflow
def counted() -> int:
    return melra.ask("How many?", name="count", returns=int) + 1


@melra.workflow
def doubted() -> str:
    receipt = lossy()
    return repr((receipt.number, receipt.total))


@melra.workflow
def shipped() -> list[str]:
    return [unchecked("first"), ship()]


@melra.workflow
def typed(count: int, price: Decimal, day: date, rush: bool = False) -> str:
    return describe(count, price, day, rush)


@melra.workflow
def talking(by_child: bool = False) -> str:
    print("chatter from the body")
    return talk(by_child)


@melra.workflow
def signed_in(password: str) -> str:
    return sign_in("ada", password)["user"]


@melra.workflow
def buggy() -> str:
    checked("first")
    return {"mended": "fine"}["mended" if Path("mended").exists() else "typo"]


@melra.workflow
async def gathered(name: str) -> list[str]:
    both = await asyncio.gather(checked_async(f"{name}-a"), checked_async(f"{name}-b"))
    return [*both, await checked_async("last")]


@melra.workflow
async def gathered_blind(name: str) -> list[str]:
    return await asyncio.gather(checked_async(f"{name}-a"), unchecked_async(f"{name}-b"))


@melra.workflow
def mapped(name: str) -> list[str]:
    return checked.map([f"{name}-a", f"{name}-b", "last"], concurrency=2)


async def _run_async(workflow):
    async with melra.AsyncEngine() as engine:
        await engine.run(workflow, "slow", run_id="r")


if __name__ == "__main__":
    import signal

    signal.signal(signal.SIGINT, signal.default_int_handler)
    kind, name = sys.argv[1:]
    try:
        if kind == "AsyncEngine":
            asyncio.run(_run_async(globals()[name]))
        else:
            with melra.Engine() as engine:
                engine.run(globals()[name], "slow", run_id="r")
    except KeyboardInterrupt:
        sys.exit(130)
