"""A store with maps, overlapping calls, relatives, a limit and a schedule."""

from tests.support.documents import definition, request, typed

APP = """\
import asyncio, pathlib, time
import melra

carrier = melra.Limit("carrier", concurrency=4, rate=1, per=3600, key=lambda shop: shop)

@melra.read
def load_orders(): return [f"A-{n}" for n in range(25)] + ["B 7/<b>\\u202e"]

@melra.mutation(undo=lambda result: None, fails_on=ValueError)
def charge(order, card="card-of-ada-lovelace"):
    time.sleep(0.004)
    if order in ("A-13", "A-22"):
        raise ValueError("the card was declined")

@melra.read
def weigh(region): return 3

@melra.read(retries=2, backoff=0.02)
def quote(region):
    tried = pathlib.Path(f"tried-{region}")
    if region == "us" and not tried.exists():
        tried.touch()
        raise ConnectionError("no route")

@melra.workflow
def ship(region):
    weigh(region)
    quote(region)

@melra.workflow
def audit():
    melra.receive("books")

@melra.workflow
def close_day():
    charge.map(load_orders(), key=str, return_exceptions=True)
    ship.map(["eu", "us"], key=str)
    melra.spawn(audit)
    melra.ask("Send the report?", name="send", choices=["yes"])

@melra.read
async def fetch(seconds): await asyncio.sleep(seconds)

@melra.workflow
async def twice():
    await fetch(0)
    await fetch(0)

@melra.workflow
async def overlaps():
    await fetch(0)
    await asyncio.gather(fetch(0.01), fetch(0), fetch(0.02))
    await fetch(0)
    await asyncio.gather(twice(), twice())
    await fetch(0)

both_there = asyncio.Barrier(2)

@melra.read
async def meet(): await both_there.wait()

@melra.workflow
async def lingers():
    await fetch(0)
    await meet()

@melra.workflow
async def staggered():
    async def late():
        await asyncio.sleep(0.05)
        await meet()
    await asyncio.gather(lingers(), late())

@melra.mutation(approval=True)
def refund(order): pass

@melra.workflow
def refunds():
    refund.map([f"order-{n}" for n in range(101, 113)])

@melra.read(limit=carrier)
def book(shop): return shop

@melra.workflow
def books():
    book("shop-in-paris")
    book("shop-in-paris")

@melra.schedule("0 2 * * *", zone="Europe/Paris")
@melra.workflow
def nightly(at): pass
"""


def _call(machine, *arguments):
    """In a process of its own, since it imports the app."""
    (machine.work / "shop.py").write_text(APP)
    done = machine.call(*arguments, input="")
    assert done.returncode != 1, done.stderr


def seed_for_the_operator(machine):
    _call(machine, "workflow", "run", "shop.py:refunds", "--id", "refunds")
    _call(machine, "workflow", "run", "shop.py:books", "--id", "books", "--no-wait")
    _call(machine, "schedule", "pause", "nightly", "--app", "shop.py")


def seed_runs(machine):
    for name in ("close_day", "overlaps", "staggered"):
        _call(machine, "workflow", "run", f"shop.py:{name}", "--id", name)
    machine.melra("workflow", "fork", "overlaps", "--at", "fetch#5", "--id", "again")

    (machine.work / "there").touch()
    read = {"kind": "file", "action": "read", "path": "${{ item }}"}
    body = [request(read, budget={"maxRetries": 0})]
    files = {"type": "array", "default": ["there", "there", "missing-from-the-disk", "there"]}
    each = typed("read", "for_each", items="inputs.files", body=body, concurrency=1)
    document = machine.save(definition(each, inputs={"files": files}))
    machine.melra("workflow", "run", document, "--id", "files", exit=2)
