"""The Python workflows of the frozen store, which holds its own copy of this file."""

import asyncio
import os
import signal
import threading
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum, Flag
from fractions import Fraction
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec
import pydantic

import melra

melra.register_codec(Fraction, str, Fraction)


class Tier(Enum):
    GOLD = "gold"


class Rights(Flag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: int


class Box(msgspec.Struct):
    size: int


class Contact(pydantic.BaseModel, extra="allow"):
    mail: str
    copies: int = 1
    _secret: str = "none"


@dataclass
class Order:
    name: str
    tier: Tier
    details: dict
    objects: tuple[Rights, Point, Box, Contact]


class Declined(Exception):
    pass


DETAILS = {
    "plain": [None, True, 1, 1.5, "é"],
    "spelled": (b"\xff", 2**70, float("inf"), {1: "one"}, {2, 3}),
    "scalars": [Decimal("19.90"), UUID(int=7), Path("a/b"), date(2030, 1, 2), timedelta(days=1)],
    "times": [datetime(2030, 1, 2, tzinfo=zone) for zone in (UTC, ZoneInfo("Europe/Paris"))],
    "rarer": [time(1, tzinfo=timezone(timedelta(hours=1), "X")), bytearray(1), frozenset([1])],
    "others": [PurePosixPath("a"), PureWindowsPath("C:/a"), "\ud800", {"$": 1}, Fraction(1, 3)],
}
CONTACT = Contact(mail="a@b", nickname="A")
CONTACT._secret = "kept"
OBJECTS = (Rights.READ | Rights.WRITE, Point(1), Box(2), CONTACT)


def enter(name):
    with open("ledger", "a") as ledger:
        ledger.write(f"{name}\n")
    if (fuse := Path(f"{name}.die")).exists():
        fuse.unlink()
        os.kill(os.getpid(), signal.SIGKILL)


@melra.read
def load(name: str) -> Order:
    return Order(name, Tier.GOLD, DETAILS, OBJECTS)


def find_charge(order: Order):
    landed = Path(f"{melra.step_key()}.key").exists()
    return melra.Applied(order) if landed else melra.NotApplied()


def refund(order: Order) -> None:
    assert Path(f"{melra.step_key(original=True)}.key").exists()
    enter(f"{order.name}.refund")


@melra.mutation(check=find_charge, undo=refund)
def charge(order: Order) -> Order:
    Path(f"{melra.step_key()}.key").touch()
    enter(f"{order.name}.charge")
    return order


@melra.mutation(fails_on=Declined)
def decline(name: str) -> None:
    raise Declined(name, 402)


@melra.mutation
def notify(name: str) -> None:
    enter(name)


@melra.mutation(approval=True)
def ship(order: Order) -> None:
    enter(f"{order.name}.ship")


@melra.workflow
def sell(name: str) -> Order:
    order = charge(load(name))
    assert (order, order.objects[3].model_fields_set) == (load.fn(name), {"mail", "nickname"})
    try:
        decline(name)
    except Declined as declined:
        if declined.args != (name, 402):
            raise
    melra.sleep(0.001)
    assert melra.now().tzinfo is UTC
    write = {"kind": "file", "action": "write", "path": f"{name}.txt", "content": name}
    melra.effect({"goal": "Write the invoice", "operation": write})
    notify.map([f"{name}.mail", f"{name}.text"], key=str, concurrency=1)
    ship.named("first")(order)
    notify(f"{name}.{melra.ask('Wrap it?', name='wrap', choices=['yes', 'no'])}")
    return order


@melra.workflow
def bill(name: str, fails: bool = False) -> None:
    charge(load(name))
    notify(f"{name}.notify")
    if fails:
        decline(name)


@melra.read
async def lag(seconds: float) -> None:
    await asyncio.sleep(seconds)


@melra.mutation
async def ticket(name: str) -> int:
    number = Path("ledger").read_text().count(f"{name}.ticket")
    enter(f"{name}.ticket{number}")
    return number


@melra.mutation
def lose(name: str) -> list[int]:
    enter(f"{name}.lose")
    raise ConnectionResetError


@melra.workflow
async def greet(name: str) -> None:
    notify(f"{name}.first")
    notify(f"{name}.second")


@melra.workflow
async def gather(name: str) -> None:
    """Every form that a call's id takes, and results that only the log's order keeps apart."""

    async def errand(seconds):
        await lag.map([seconds])
        return await ticket(name)

    assert await asyncio.gather(errand(0.5), errand(0)) == [1, 0]
    await greet(f"{name}.called")
    await greet.map([f"{name}.item0", f"{name}.item1"])
    await greet.named("a/b c#1")(f"{name}.keyed")
    assert lose(name) == [7]
    await melra.ask("One?", name="more")
    await melra.ask("Two?", name="more", returns=Point)


RELEASED = threading.Event()


@melra.mutation(timeout=0.05)
def dawdle() -> None:
    RELEASED.wait()


@melra.workflow
def late() -> None:
    dawdle()
