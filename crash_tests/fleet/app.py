"""The workflows, which each worker loads. An effect is a line in the ledger, with its host."""

import os
import time
from pathlib import Path
from typing import NamedTuple

import melra
from crash_tests.world import faults
from crash_tests.world.ledger import Entry, Ledger

HOST, LEDGER, PLANTED = "FLEET_HOST", "FLEET_LEDGER", "FLEET_PLANTED"
# On each side of its landing, so that most faults strike while some effect is under way.
_SECONDS_IN_FLIGHT = 0.03

if planted := os.environ.get(PLANTED):
    getattr(faults, planted)()


class Declined(Exception):
    pass


def _land(effect):
    ledger = Ledger(Path(os.environ[LEDGER]))
    ledger.add(Entry.BEGUN, effect, os.environ[HOST])
    time.sleep(_SECONDS_IN_FLIGHT)
    ledger.add(Entry.LANDED, effect, os.environ[HOST])
    time.sleep(_SECONDS_IN_FLIGHT)
    return effect


def _has_landed(effect):
    landed = Ledger(Path(os.environ[LEDGER])).count(Entry.LANDED)[effect]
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


class Shape(NamedTuple):
    workflow: melra.Workflow
    effects: str
    status: str = "verified_complete"


SHAPES = (
    Shape(fleet_chain, "a b c"),
    Shape(fleet_blind, "a b"),
    Shape(fleet_fan, "a b c"),
    Shape(fleet_saga, "a a-undo", "failed"),
    Shape(fleet_timer, "a b"),
    Shape(fleet_question, "a answered"),
    Shape(fleet_local, "a at-home"),
)
