"""The Python workflows of the frozen store, which holds its own copy of this file."""

import os
import signal
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import melra


class Tier(Enum):
    GOLD = "gold"


@dataclass
class Order:
    name: str
    tier: Tier
    details: dict


class Declined(Exception):
    pass


DETAILS = {
    "plain": [None, True, 1, 1.5, "é"],
    "spelled": (b"\xff", 2**70, float("inf"), {1: "one"}, {2, 3}),
    "scalars": [Decimal("19.90"), UUID(int=7), Path("a/b"), date(2030, 1, 2), timedelta(days=1)],
    "times": [datetime(2030, 1, 2, tzinfo=zone) for zone in (UTC, ZoneInfo("Europe/Paris"))],
}


def enter(name):
    with open("ledger", "a") as ledger:
        ledger.write(f"{name}\n")
    if (fuse := Path(f"{name}.die")).exists():
        fuse.unlink()
        os.kill(os.getpid(), signal.SIGKILL)


@melra.read
def load(name: str) -> Order:
    return Order(name, Tier.GOLD, DETAILS)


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
    """Every kind of call, so that a later release must replay each of them."""
    order = charge(load(name))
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
