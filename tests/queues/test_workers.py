"""The queue and limits across processes and hosts, which die, freeze and are cut off."""

import signal
import sys
from itertools import accumulate

import pytest

from tests.postgres.hosts import Fleet
from tests.queues.gauge import DONE, waiters
from tests.support.machine import until
from tests.worker.crew import Crew

APP = """\
import os, sys, time
from pathlib import Path
import melra
from melra.engine import granter

WORLD = Path({world!r})
granter.ABSENCE_SECONDS = 1.5

def note(text):
    with open(WORLD / "ledger", "a") as ledger:
        print(text, file=ledger)

@melra.mutation(limit=melra.Limit("provider", concurrency=2))
def call(name: str) -> None:
    note(f"+{{name}}")
    while name.startswith("held") and not (WORLD / "go").exists():
        time.sleep(0.005)
    note(f"-{{name}}")

@melra.workflow
def queued_call(name: str) -> None:
    call(name)

@melra.workflow(limit=melra.Limit("customer", concurrency=1, key=lambda name: name[0]))
def queued_in_order(name: str) -> None:
    call(name)

@melra.workflow
def queued_map() -> None:
    call.map([f"item{{n}}" for n in range(30)], concurrency=30)

if __name__ == "__main__":
    with melra.Engine() as engine:
        engine.run(globals()[sys.argv[1]], *sys.argv[2:], run_id="direct")
"""


@pytest.fixture
def machine(tmp_path, database):
    made = Crew(tmp_path, database)
    (made.work / "queued.py").write_text(APP.format(world=str(made.work)))
    yield made
    made.close()


@pytest.fixture
def fleet(tmp_path, cluster):
    made = Fleet(tmp_path, cluster.new_database())
    yield made
    made.close()


def enqueue(machine, workflow, names):
    with machine.open_engine() as engine:
        engine.enqueue_many(f"queued:{workflow}", names, run_id=str)


def worker(machine, app="queued.py"):
    return machine.worker_process("--app", str(app))


def count(machine, status):
    return machine.sql(f"SELECT count(*) FROM streams WHERE status = '{status}'")[0][0]


def peak(ledger):
    return max(accumulate(1 if line[0] == "+" else -1 for line in ledger))


@pytest.mark.both_stores
def test_workers_share_a_queue_a_limit_and_each_keys_order(machine):
    names = [f"{key}{n:02}" for n in range(15) for key in "abc"]
    enqueue(machine, "queued_in_order", names)

    for _ in range(3):
        worker(machine)

    until(lambda: count(machine, DONE) == len(names))
    started = [line[1:] for line in machine.ledger if line[0] == "+"]
    assert sorted(started, key=lambda name: name[0]) == sorted(names)
    assert peak(machine.ledger) <= 2
    assert machine.sql("SELECT * FROM permits") == []


@pytest.mark.both_stores
def test_a_dead_workers_permits_come_back_and_its_waiters_were_never_in_doubt(machine):
    enqueue(machine, "queued_call", ["held1", "held2"])
    first = worker(machine)
    until(lambda: len(machine.ledger) == 2)
    enqueue(machine, "queued_call", list("abcd"))
    until(lambda: waiters(machine) == 4)

    first.kill()
    worker(machine)

    until(lambda: (count(machine, DONE), count(machine, "recovery_required")) == (4, 2))
    until(lambda: not machine.sql("SELECT * FROM permits"))


@pytest.mark.both_stores
@pytest.mark.parametrize("dead", [("queued_map",), ("queued_call", "x")])
def test_the_waiters_of_a_dead_process_do_not_block_the_line(machine, dead):
    enqueue(machine, "queued_call", ["held1", "held2"])
    holder = worker(machine)
    until(lambda: len(machine.ledger) == 2)
    holder.terminate()  # It lets its steps end, and takes up nothing new.
    waiter = machine.spawn("queued.py", *dead, program=[sys.executable])
    until(lambda: waiters(machine) == (30 if dead == ("queued_map",) else 1))
    waiter.kill()
    (machine.work / "go").touch()
    holder.wait()

    code = "import melra, queued; melra.Engine().run(queued.queued_call, 'live')"
    assert machine.call("-c", code, program=[sys.executable]).returncode == 0

    assert [line for line in machine.ledger if "held" not in line] == ["+live", "-live"]


@pytest.mark.both_stores
def test_a_worker_takes_over_from_a_caller_that_died_in_line(machine):
    enqueue(machine, "queued_in_order", ["held1"])
    worker(machine)
    until(lambda: machine.ledger == ["+held1"])
    caller = machine.spawn("queued.py", "queued_in_order", "h2", program=[sys.executable])
    until(lambda: waiters(machine) == 1)
    caller.kill()

    (machine.work / "go").touch()

    machine.reaches("direct")


@pytest.mark.parametrize("fault", ["cut", "frozen", "killed"])
def test_another_host_takes_a_permit_back_only_from_the_dead(fleet, fault):
    one, other = fleet.host(), fleet.host()
    (app := fleet.root / "queued.py").write_text(APP.format(world=str(fleet.root)))
    enqueue(one, "queued_call", ["held1", "held2"])
    holder = worker(one, app)
    until(lambda: len(fleet.ledger) == 2)
    worker(other, app)
    enqueue(other, "queued_call", ["next"])
    until(lambda: waiters(other) == 1)

    if fault == "killed":
        holder.kill()
        other.reaches("next")
        return
    one.proxy.cut_all() if fault == "cut" else holder.send_signal(signal.SIGSTOP)
    # A run whose delay is longer than an absence may be.
    path = other.save(
        {"name": "later", "nodes": [{"id": "a", "type": "sleep", "durationMs": 2500}]}
    )
    other.melra("workflow", "run", path)
    assert len(fleet.ledger) == 2
    holder.send_signal(signal.SIGCONT)
    (fleet.root / "go").touch()

    other.reaches("next")
    assert peak(fleet.ledger) == 2
