"""A plain mutation that comes ahead of a sibling's recorded one waits for another pass."""

import signal
import sys
from types import SimpleNamespace

import pytest

from melra.pipeline.scope import Scope

ORDERS = """
import asyncio, itertools, os, signal, sys
from pathlib import Path
import melra

ledger, passes = Path("done.txt"), itertools.count(1)

def die_at(point):
    if point in sys.argv:
        os.kill(os.getpid(), signal.SIGKILL)

@melra.mutation
def send(name):
    with ledger.open("a") as lines:
        print(name, file=lines)
    die_at(name)

@melra.mutation
def pay():
    send.fn("pay")

@melra.read
async def tick(): ...

@melra.read
async def lag():
    while not ledger.exists():
        await asyncio.sleep(0.001)

@melra.workflow
async def order(pays):
    if pays:
        if "unedited" in sys.argv:
            await melra.ask("Pay?", name="sure")
        pay()
        die_at("paid")
        send("receipt")
    else:
        await lag()

async def sibling():
    for _ in range(3):
        await tick()
    send("sibling")

@melra.workflow
async def flow():
    die_at(f"pass {next(passes)}")
    await asyncio.gather(order.map([True, False]), sibling())

with melra.Engine() as engine:
    try:
        run = engine.run(flow, run_id="r")
    except melra.RecoveryRequired:
        run = engine.get("r")
    print(run.status)
"""


@pytest.mark.parametrize(
    ("point", "status"),
    [
        ("paid", "verified_complete"),
        ("pass 2", "verified_complete"),
        ("receipt", "recovery_required"),
    ],
)
def test_a_kill_in_either_pass_or_between_them_repeats_nothing(machine, point, status):
    (machine.work / "orders.py").write_text(ORDERS)
    script = [sys.executable, "orders.py"]
    # Once the question has been edited out, the payment comes ahead of the sibling's mutation.
    assert machine.call("unedited", program=script).stdout == "awaiting_input\n"
    assert machine.call(point, program=script).returncode == -signal.SIGKILL
    assert machine.call(program=script).stdout == f"{status}\n"
    assert (machine.work / "done.txt").read_text().split() == ["sibling", "pay", "receipt"]


def test_a_sibling_may_catch_up_while_a_worker_looks_through_the_record():
    class CatchingUp(set):
        def __contains__(self, mutation):
            body.match(mutation)
            return True

    recorded = {"": {"send#1": "send#1", "send#2": "send#2"}}
    body = Scope(SimpleNamespace(unmatched=recorded, sure_to_come=CatchingUp()))
    assert body.inner("order#1").unmatched() is None
