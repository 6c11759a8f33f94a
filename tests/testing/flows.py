"""Pipelines with a known fault, or none. Their world is the file `ledger`."""

import os
import random
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path

import apsw

import melra


def mark(line):
    with open("ledger", "a") as ledger:
        ledger.write(f"{line}\n")


def has(line):
    return os.path.exists("ledger") and line in Path("ledger").read_text().split()


def by_key(name):
    return melra.Applied(name) if has(melra.step_key()) else melra.NotApplied()


@melra.mutation(check=by_key)
def keyed(name: str) -> str:
    mark(f"{name} {melra.step_key()} {datetime.now().astimezone()} {time.time()} {os.getcwd()}")
    return name


@melra.mutation(check=lambda name: melra.NotApplied())
def denies(name: str) -> None:
    mark(name)


@melra.mutation(check=lambda name: melra.Applied(None))
def affirms(name: str) -> None:
    mark(name)


@melra.mutation(check=lambda name: melra.Applied("other") if has(name) else melra.NotApplied())
def misreports(name: str) -> str:
    mark(name)
    return name


@melra.mutation
def unchecked(name: str) -> None:
    mark(name)


@melra.idempotent
def appends(name: str) -> None:
    mark(name)


@melra.read
def peeks(name: str) -> None:
    mark(name)


@melra.idempotent
def creates(name: str) -> None:
    Path(name).touch(exist_ok=False)


@melra.idempotent
def upserts(name: str) -> None:
    with closing(apsw.Connection("data.db")) as db:
        db.execute(
            "CREATE TABLE IF NOT EXISTS t (k PRIMARY KEY); REPLACE INTO t VALUES (?)", [name]
        )


@melra.idempotent
def rolls(name: str) -> None:
    Path(name).write_text(f"order {random.getrandbits(60)}")


@melra.idempotent
def tokens(name: str) -> None:
    mark("".join(random.choices("ghijklmnop", k=20)))


@melra.idempotent
def stashes(name: str) -> None:
    os.environ["STASHED"] = name


@melra.mutation(check=by_key, undo=lambda name: mark(f"undo-{name}"))
def undoable(name: str) -> str:
    return keyed.fn(name)


@melra.mutation(check=by_key, approval=True)
async def awaited(name: str) -> str:
    return keyed.fn(name)


@melra.workflow
def one(step: str):
    return globals()[step]("a")


@melra.workflow
def fans_out():
    return keyed.map(["a", "b", "c"])


@melra.workflow
async def waits():
    await melra.sleep(30 * 24 * 3600)
    return await awaited(await melra.ask("Which?", name="which"))


@melra.workflow
def gives_up():
    undoable("a")
    raise melra.Fail


@melra.workflow
def random_argument():
    keyed(str(random.random()))


@melra.workflow
def random_result():
    keyed("a")
    return random.random()


@melra.workflow
def works_in_its_body():
    mark("begun")
    keyed("a")


@melra.workflow
def leans_on_memory():
    stashes("a")
    return os.environ["STASHED"]


@melra.workflow
def has_a_typo():
    return {}["missing"]


def remote(line):
    with open(os.environ["REMOTE"], "a") as file:
        file.write(f"{line}\n")


def install_remote():
    globals()["mark"] = remote


def broken_setup():
    raise OSError("no fakes today")


@melra.mutation(check=by_key, limit=melra.Limit("crash-step", concurrency=1, rate=1, per=3600))
def hourly(name: str) -> str:
    return keyed.fn(name)


@melra.workflow(limit=melra.Limit("crash-run", concurrency=1))
def limited() -> list[str]:
    return [hourly("a"), hourly("b")]
