"""Signals and shortages, in real processes: a run is held until its calls have ended."""

import signal
import sys
from collections import Counter

import pytest

from tests.support.machine import until

PRELUDE = """
import asyncio, os, resource, signal, sys, threading, time
from pathlib import Path
import melra

def land(name):
    os.write(LEDGER, f"{name}\\n".encode())

def find(name):
    has_landed = name in Path("ledger").read_text().split()
    return melra.Applied(None) if has_landed else melra.NotApplied()

LEDGER = os.open("ledger", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
"""

SIGNALLED = """
def hold(name):
    Path(f"{name}.begun").touch()
    while not Path("go").exists():
        time.sleep(0.005)
    land(name)

charge = melra.mutation(name="charge", check=find)(hold)
timed = melra.mutation(name="timed", check=find, timeout=600)(hold)

@melra.mutation(check=find)
async def awaited(name):
    await asyncio.to_thread(hold, name)

@melra.mutation(check=find)
def gives_an_awaitable(name):
    return asyncio.to_thread(hold, name)

@melra.workflow
def item(name):
    charge(name)

@melra.workflow
def plain(shape):
    if shape in ("map", "items"):
        (charge if shape == "map" else item).map("ab")
    else:
        (timed if shape == "timeout" else gives_an_awaitable)("a")
    charge("last")

@melra.workflow
async def body(shape):
    await awaited("a")
    charge("last")

def handle(*args):
    Path("handled").touch()
    raise {"exit": SystemExit(0), "limit": TimeoutError("soft limit")}[sys.argv[2]]

signal.signal(signal.SIGTERM, handle)
try:
    with melra.Engine() as engine:
        print(engine.run(body if sys.argv[1] == "async" else plain, sys.argv[1], run_id="r").status)
except (SystemExit, TimeoutError) as error:
    print(type(error).__name__, *sorted(Path("ledger").read_text().split()))
"""


def script(machine, text):
    (machine.work / "app.py").write_text(PRELUDE + text)
    return [sys.executable, "app.py"]


@pytest.mark.parametrize(("how", "raised"), [("exit", "SystemExit"), ("limit", "TimeoutError")])
@pytest.mark.parametrize("shape", ["map", "items", "timeout", "awaitable", "async"])
def test_a_handlers_exception_waits_for_the_changes_that_are_running(machine, shape, how, raised):
    program, names = script(machine, SIGNALLED), "ab" if shape in ("map", "items") else "a"
    process = machine.spawn(shape, how, program=program)
    until(lambda: all((machine.work / f"{name}.begun").exists() for name in names))
    process.send_signal(signal.SIGTERM)
    until((machine.work / "handled").exists)
    assert "workflow_lease_held" in machine.error("workflow", "abandon", "r", "--reason", "a test")
    (machine.work / "go").touch()
    assert process.communicate()[0].split() == [raised, *names]
    assert machine.call(shape, how, program=program).stdout == "verified_complete\n"
    assert sorted(machine.ledger) == [*names, "last"]


FEW_THREADS = """
start, limit = threading.Thread.start, int(sys.argv[2])

def scarce(thread):
    if threading.active_count() >= limit:
        raise RuntimeError("can't start new thread")
    start(thread)

threading.Thread.start = scarce
charge = melra.mutation(name="charge")(land)
timed = melra.mutation(name="timed", timeout=600)(land)

@melra.mutation
async def awaited(name):
    land(name)

@melra.workflow
def item(name):
    charge(name)

@melra.workflow
def plain(shape, run):
    names = [f"{run}-{number}" for number in range(8)]
    {"map": charge, "items": item, "timeout": timed}[shape].map(names, concurrency=8)
    melra.sleep(0.01)

@melra.workflow
async def body(shape, run):
    await asyncio.gather(*(awaited(f"{run}-{number}") for number in range(7)))
    charge(f"{run}-7")

with melra.Engine() as engine:
    flow = body if sys.argv[1] == "async" else plain
    handles = [engine.start(flow, sys.argv[1], run) for run in range(12)]
    print(*{handle.wait(50).status for handle in handles})
"""


@pytest.mark.parametrize("shape", ["map", "items", "timeout", "async"])
def test_with_few_threads_runs_wait_and_every_change_is_made_once(machine, shape):
    ended = machine.call(shape, "5", program=script(machine, FEW_THREADS))
    assert ended.stdout == "verified_complete\n"
    assert Counter(Counter(machine.ledger).values()) == {1: 12 * 8}


NO_DESCRIPTORS = """
taken = []

@melra.read
def exhaust():
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    try:
        while True:
            taken.append(os.dup(LEDGER))
    except OSError:
        threading.Timer(0.3, lambda: [os.close(each) for each in taken]).start()

@melra.mutation
async def awaited(name):
    land(name)

WRITE = {"kind": "file", "action": "write", "path": "out.txt", "content": "written"}
READ = {"kind": "file", "action": "read", "path": "app.py"}

@melra.workflow
def flow(shape):
    if shape in ("read", "write"):
        melra.effect({"goal": "Warm up", "operation": READ})
    exhaust()
    if shape == "loop":
        awaited.map(["landed"])
    elif shape == "body":
        open("app.py").close()
    else:
        melra.effect({"goal": "Go on", "operation": WRITE if shape == "write" else READ})

with melra.Engine() as engine:
    shape = sys.argv[1]
    run = engine.start(flow, shape).wait(50) if "start" in sys.argv else engine.run(flow, shape)
    print(run.status, *{each["type"] for each in engine.events(run.id)})
"""


@pytest.mark.parametrize("how", ["run", "start"])
@pytest.mark.parametrize("shape", ["loop", "body", "read", "write"])
def test_a_lack_of_descriptors_is_a_wait_and_nobodys_fault(machine, shape, how):
    machine.policy(preapproved=[{"capability": "*"}])
    status, *types = machine.call(
        shape, how, program=script(machine, NO_DESCRIPTORS)
    ).stdout.split()
    assert status == "verified_complete"
    assert not {"task.doubted", "task.attempt_failed", "workflow.suspended"} & set(types)
