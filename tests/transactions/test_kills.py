"""Real processes that die or freeze at each point of a transaction."""

import signal
import sys

import pytest

from tests.postgres.hosts import Fleet, said_by
from tests.support.machine import until

APP = """\
import os, signal, sys
import melra
{connect}

def at(point):
    if sys.argv[1:2] == [point]:
        open("reached", "w").close()
        os.kill(os.getpid(), getattr(signal, sys.argv[2]))

class Watched(Connection):
    is_armed = False
    def commit(self):
        self.is_armed and at("before-commit")
        super().commit()
        self.is_armed and at("after-commit")
    def close(self):
        if sys.argv[3:] == ["one-attempt"]:
            os._exit(0)
        super().close()

def connect():
    at("before-begin")
    return open_one()

@melra.transaction(connect)
def sell(db, n: int) -> int:
    db.execute(f"INSERT INTO sold VALUES ({{n}})")
    at("in-step")
    db.is_armed = True
    return n * 10

@melra.workflow
def job() -> list[int]:
    return [sell(1), sell(2)]

if __name__ == "__main__":
    with melra.Engine() as engine:
        try:
            print(engine.run(job, run_id="run").result)
        except melra.MelraError as error:
            print(error.code)
"""
SQLITE = """
from sqlite3 import Connection
open_one = lambda: Watched({path!r}, timeout=0.05)
"""
POSTGRES = """
from psycopg import Connection
open_one = lambda: Watched.connect({shop.url!r}, options={shop.options!r})
"""
POINTS = ["before-begin", "in-step", "before-commit", "after-commit"]


def start(machine, shop, *args):
    connect = (POSTGRES if shop.database else SQLITE).format(shop=shop, path=shop.path)
    (machine.work / "till.py").write_text(APP.format(connect=connect))
    return machine.spawn("till.py", *args, program=[sys.executable])


@pytest.fixture
def fleet(tmp_path, cluster):
    (root := tmp_path / "fleet").mkdir()
    made = Fleet(root, cluster.new_database())
    yield made
    made.close()


def frozen(host, shop, point, *more):
    """It has lost the store, and still has the user's database."""
    zombie = start(host, shop, point, "SIGSTOP", *more)
    until((host.work / "reached").exists)
    host.proxy.cut_all()
    return zombie


def woken(zombie):
    until(lambda: zombie.send_signal(signal.SIGCONT) or zombie.poll() is not None)
    return said_by(zombie)


@pytest.mark.parametrize("point", POINTS)
@pytest.mark.parametrize("on", ["sqlite", "postgres"])
def test_it_lands_once_through_a_kill(machine, shop, on, point):
    assert start(machine, shop, point, "SIGKILL").wait() == -signal.SIGKILL
    assert shop.sold == [1] * (point == "after-commit")
    assert said_by(start(machine, shop)) == "[10, 20]"
    assert shop.sold == [1, 2]


@pytest.mark.parametrize(
    ("on", "point"),
    [
        ("sqlite", "before-begin"),
        ("postgres", "before-begin"),
        pytest.param("postgres", "in-step", marks=pytest.mark.long),
        ("postgres", "before-commit"),
        pytest.param("postgres", "after-commit", marks=pytest.mark.long),
    ],
)
def test_another_host_goes_on_past_a_frozen_one(fleet, shop, on, point):
    zombie = frozen(fleet.host(), shop, point)

    assert said_by(start(fleet.host(), shop)) == "[10, 20]"

    woken(zombie)
    assert shop.sold == [1, 2]


@pytest.mark.parametrize("on", ["sqlite", "postgres"])
def test_a_fenced_attempt_cannot_land_though_no_other_follows_it(fleet, shop, on):
    zombie, other = frozen(fleet.host(), shop, "before-begin", "one-attempt"), fleet.host()
    # It dies between its check and its own attempt's commit.
    assert start(other, shop, "in-step", "SIGKILL").wait() == -signal.SIGKILL

    woken(zombie)

    assert shop.sold == []


def test_a_frozen_writer_of_sqlite_parks_it_and_may_still_land(fleet, shop):
    zombie, other = frozen(fleet.host(), shop, "before-commit"), fleet.host()

    assert said_by(start(other, shop)) == "recovery_required"

    woken(zombie)
    assert said_by(start(other, shop)) == "[10, 20]"
    assert shop.sold == [1, 2]


def test_crashtest_finds_nothing_and_parks_nothing(machine, shop):
    (machine.work / "till.py").write_text(APP.format(connect=SQLITE.format(path="shop.db")))
    report = machine.melra("crashtest", "till.py:job", "--real-effects")
    assert (report["findings"], report["parked"], report["notCompared"]) == ([], 0, [])
    assert report["completed"] == report["crashPoints"] > 0
