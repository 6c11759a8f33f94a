"""The workflows, which each worker loads. An effect is a line in the ledger, with its host."""

import os
import time
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import psycopg

import melra
from crash_tests.world import faults
from crash_tests.world.ledger import Entry, Ledger
from melra.engine import granter

HOST, LEDGER, PLANTED = "FLEET_HOST", "FLEET_LEDGER", "FLEET_PLANTED"
PROCESS, BOOKS = "FLEET_PROCESS", "FLEET_BOOKS"
PLACES, RATE, PER_SECONDS = 3, 3, 0.3
TICK = "fleet_tick"
# On each side of its landing, so that most faults strike while some effect is under way.
_SECONDS_IN_FLIGHT = 0.03

if HOST in os.environ:
    # Several times as long as any cut, and yet a lost host's places come back within a campaign.
    granter.ABSENCE_SECONDS = 5
if planted := os.environ.get(PLANTED):
    getattr(faults, planted)()


class Declined(Exception):
    pass


class Busy(Exception):
    pass


def _ledger():
    return Ledger(Path(os.environ[LEDGER]))


def _land(effect):
    ledger = _ledger()
    ledger.add(Entry.BEGUN, effect, os.environ[HOST])
    time.sleep(_SECONDS_IN_FLIGHT)
    ledger.add(Entry.LANDED, effect, os.environ[HOST])
    time.sleep(_SECONDS_IN_FLIGHT)
    return effect


def _has_landed(effect):
    landed = _ledger().count(Entry.LANDED)[effect]
    return melra.Applied(effect) if landed else melra.NotApplied()


@melra.mutation(check=_has_landed)
def with_check(effect: str) -> str:
    return _land(effect)


@melra.mutation
def without_check(effect: str) -> str:
    return _land(effect)


def release(undone: str) -> None:
    _land(f"{undone}-undo")


@melra.mutation(check=_has_landed, undo=release)
def reserve(effect: str) -> str:
    return _land(effect)


@melra.mutation(check=_has_landed, fails_on=Declined)
def decline(effect: str) -> str:
    raise Declined


_asked_at = {}


def _note_asking(effect):
    """A key is worked out just before each try for a place, which the world cannot see."""
    _asked_at[effect] = time.time()


def customer_of(run):
    return int(run.rpartition("-")[2]) % 2


_PROVIDER = melra.Limit("provider", concurrency=PLACES)
_METER = melra.Limit("meter", rate=RATE, per=PER_SECONDS, key=_note_asking)


@contextmanager
def _at_the_provider(effect):
    _ledger().add(Entry.ENTERED, effect, os.environ[PROCESS])
    try:
        yield
    finally:
        _ledger().add(Entry.LEFT, effect, os.environ[PROCESS])


@melra.mutation(check=_has_landed, limit=_PROVIDER)
def limited(effect: str) -> str:
    with _at_the_provider(effect):
        return _land(effect)


@melra.mutation(check=_has_landed, limit=[_METER, _PROVIDER])
def metered(effect: str) -> str:
    _ledger().add(Entry.METERED, effect, str(_asked_at[effect]), str(time.time()))
    return limited.fn(effect)


@melra.mutation(check=_has_landed, limit=_PROVIDER, retry_on=Busy, retries=2, backoff=0.05)
def flaky(effect: str) -> str:
    if (refusals := _ledger().count(Entry.REFUSED)[effect]) < 2:
        _ledger().add(Entry.REFUSED, effect)
        raise melra.Retry(after=0.3) if refusals else Busy
    return limited.fn(effect)


@melra.transaction(lambda: psycopg.connect(os.environ[BOOKS]))
def book(db: psycopg.Connection, entry: str) -> None:
    _ledger().add(Entry.BEGUN, entry, os.environ[HOST])
    time.sleep(_SECONDS_IN_FLIGHT)
    db.execute("INSERT INTO entries VALUES (%s, %s)", [entry, os.environ[HOST]])
    time.sleep(_SECONDS_IN_FLIGHT)


@melra.workflow
def fleet_chain(run: str) -> None:
    for name in "abc":
        with_check(f"{run}/{name}")


@melra.workflow
def fleet_blind(run: str) -> None:
    for name in "ab":
        without_check(f"{run}/{name}")


@melra.workflow
def fleet_fan(run: str) -> None:
    with_check.map([f"{run}/{name}" for name in "abc"])


@melra.workflow
def fleet_saga(run: str) -> None:
    reserve(f"{run}/a")
    decline(f"{run}/never")


@melra.workflow
def fleet_timer(run: str) -> None:
    with_check(f"{run}/a")
    melra.sleep(0.3)
    with_check(f"{run}/b")


@melra.workflow
def fleet_question(run: str) -> None:
    with_check(f"{run}/a")
    with_check(f"{run}/{melra.ask('Which?', name='which')}")


@melra.workflow
def fleet_local(run: str) -> None:
    with_check(f"{run}/a")
    operation = {"kind": "file", "action": "write", "path": run, "content": run}
    melra.effect({"goal": "a local effect", "operation": operation})
    with_check(f"{run}/at-home")


@melra.workflow
def fleet_limited(run: str) -> None:
    limited.map([f"{run}/{name}" for name in "abc"])
    flaky(f"{run}/d")


@melra.workflow
def fleet_metered(run: str) -> None:
    metered.map([f"{run}/{name}" for name in "abcd"])


@melra.workflow(limit=melra.Limit("customer", concurrency=1, key=customer_of))
def fleet_ordered(run: str) -> None:
    with_check(f"{run}/a")
    limited(f"{run}/b")


@melra.workflow
def fleet_books(run: str) -> None:
    """It believes a failure, so one that is false makes a duplicate."""
    for name in "abc":
        while not _is_booked(f"{run}/{name}"):
            melra.sleep(0.2)


def _is_booked(entry):
    with suppress(psycopg.OperationalError):
        book(entry)
        return True
    return False


@melra.workflow
def fleet_child(run: str, name: str) -> str:
    """Any host may take it. It hears from its parent what to do, and reports back."""
    melra.send(run, "done", with_check(f"{run}/{name}-{melra.receive('do').value}"))
    return name


@melra.workflow
def fleet_family(run: str, done: list[str] | None = None) -> None:
    """Its last effect is named for all that it has heard, and for anything more in its inbox."""
    if done is None:
        children = [melra.spawn(fleet_child, run, name) for name in "ab"]
        for child in children:
            melra.send(child.id, "do", "it")
        melra.continue_as_new(run, [child.result() for child in children])
    heard = 0
    with suppress(melra.TimedOut):
        while melra.receive("done", timeout=0):
            heard += 1
    with_check(f"{run}/{''.join(done)}-{heard}")


@melra.workflow
def fleet_tick(at: datetime) -> None:
    with_check(f"{TICK}/{at.timestamp():.0f}")


if HOST in os.environ:  # Any worker in a process that has declared it would fire it.
    melra.schedule(every=1, missed="all")(fleet_tick)


class Shape(NamedTuple):
    workflow: melra.Workflow
    effects: str
    status: str = "verified_complete"
    asks: bool = False


SHAPES = (
    Shape(fleet_chain, "a b c"),
    Shape(fleet_blind, "a b"),
    Shape(fleet_fan, "a b c"),
    Shape(fleet_books, "a b c"),
    Shape(fleet_saga, "a a-undo", "failed"),
    Shape(fleet_timer, "a b"),
    Shape(fleet_limited, "a b c d"),
    Shape(fleet_metered, "a b c d"),
    *3 * [Shape(fleet_ordered, "a b")],
    Shape(fleet_books, "a b c"),
    Shape(fleet_limited, "a b c d"),
    Shape(fleet_question, "a answered", asks=True),
    Shape(fleet_family, "a-it b-it ab-2"),
    Shape(fleet_local, "a at-home"),
)
