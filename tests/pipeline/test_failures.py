"""What a body gets from a step that failed, and which exceptions fail a run."""

import json
import subprocess
import threading
import traceback
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

import pytest

import melra
from tests.pipeline.world import RUN, Declined


class Detailed(Exception):
    def __init__(self, code, *, amount):
        super().__init__(f"{code} for {amount}")
        self.code, self.amount = code, amount


class Slotted(Exception):
    __slots__ = ("code",)

    def __init__(self, code):
        super().__init__("declined")
        self.code = code


@dataclass
class Plain(Exception):
    code: str


@dataclass(frozen=True)
class Frozen(Exception):
    code: str


def caught_twice(world, error):
    """What the body catches the first time, and on replay."""
    pay, seen = world.step("pay", raises={"pay": error}, fails_on=type(error)), []

    def body():
        try:
            pay()
        except Exception as caught:
            seen.append(caught)
        melra.ask("?")

    world.run(body)
    world.run(body)
    assert (world.effects, len(seen)) == (["pay"], 2)
    return seen


@pytest.mark.parametrize(
    ("error", "attribute"),
    [
        (Declined("no", 402, (b"x",)), "args"),
        (KeyError("key"), "args"),
        (StopIteration(3), "args"),
        (FileNotFoundError(2, "gone", "a.txt"), "filename"),
        (UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad"), "reason"),
        (json.JSONDecodeError("bad", "{", 1), "pos"),
        (subprocess.CalledProcessError(3, ["ls"], b"out"), "output"),
        (Detailed("limit", amount=Decimal("1.10")), "amount"),
        (Plain("limit"), "code"),
        (melra.Fail("no"), "message"),
        (Slotted("limit"), "code"),
        (Frozen("limit"), "code"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_a_body_catches_the_same_exception_the_first_time_and_on_replay(world, error, attribute):
    def facts(each):
        return type(each), str(each), each.args, getattr(each, attribute)

    assert [facts(each) for each in caught_twice(world, error)] == [facts(error)] * 2


def test_an_attribute_that_cannot_be_stored_is_missing_both_times(world):
    error = Declined("no")
    error.lock, error.code = threading.Lock(), 402
    assert [vars(each) for each in caught_twice(world, error)] == [{"code": 402}] * 2


def test_an_uncaught_failure_is_raised_again_by_every_later_run(world):
    look = world.step("look", melra.read, raises={"look": Detailed("limit", amount=3)})
    errors = [world.failure(lambda: look()) for _ in range(2)]
    assert [(type(each), each.amount) for each in errors] == [(Detailed, 3)] * 2
    assert (world.now.status, world.effects) == ("failed", ["look"])


def raising(world, make):
    """A body that pays, catches a step's failure, and then does `make(failure)`."""
    pay = world.step("pay", undo=world.undo)
    look = world.step("look", melra.read, raises={"look": Declined()})

    def body():
        pay()
        try:
            look()
        except Declined as failure:
            return make(failure)

    return body


def throw(error, cause=None):
    raise error from cause


def wrapped(error, cause):
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    "make",
    [
        throw,
        lambda failure: throw(RuntimeError(), failure),
        lambda failure: throw(RuntimeError(), wrapped(ValueError(), failure)),
        lambda failure: throw(ExceptionGroup("all", [failure])),
        lambda failure: throw(melra.Fail("no")),
        lambda failure: throw(RuntimeError(), melra.Fail("no")),
    ],
)
def test_a_failure_that_leaves_the_body_directly_or_as_a_cause_fails_the_run(world, make):
    world.failure(raising(world, make))
    assert world.effects == ["pay", "look", "undo pay"]


@pytest.mark.parametrize(
    ("make", "kind"),
    [
        (lambda failure: failure.typo, AttributeError),
        (lambda failure: throw(Declined()), Declined),
        (lambda failure: throw(ExceptionGroup("all", [failure, KeyError()])), ExceptionGroup),
        (lambda failure: next(iter([])), StopIteration),
        (lambda failure: throw(Frozen("bug")), Frozen),
    ],
)
def test_any_other_exception_suspends_the_run_until_the_code_is_mended(world, make, kind):
    world.raises(kind, raising(world, make))
    assert world.now.status == "suspended"
    assert kind.__name__ in world.now.error
    run = world.run(raising(world, lambda failure: "mended"))
    assert (run.result, run.error, world.effects) == ("mended", None, ["pay", "look"])


def test_a_bug_reaches_the_caller_as_the_very_same_exception(world):
    bug = KeyError("typo")
    assert world.raises(KeyError, lambda: throw(bug)) is bug


def test_a_bug_keeps_the_exception_that_was_being_handled(world):
    bug = world.raises(AttributeError, raising(world, lambda failure: failure.typo))
    assert type(bug.__context__) is Declined


def test_retry_repeats_the_failure_that_left_the_body_and_not_one_that_it_caught(world):
    pay = world.step("pay", fails_on=Declined, raises={"pay:1": Declined(), "pay:2": Declined()})

    def body():
        with suppress(Declined):
            pay(1)
        return pay(2)

    world.failure(body)
    assert world.engine.retry(RUN).result == "pay:2"
    assert world.effects == ["pay:1", "pay:2", "pay:2"]


def test_retry_does_not_strand_an_unchanged_body_that_reported_its_failure(world):
    pay = world.step("pay", fails_on=Declined, raises={"pay": Declined()})
    alert = world.step("alert")

    def body():
        try:
            pay()
        except Declined:
            alert()
            raise

    world.failure(body)
    with suppress(melra.MelraError):
        world.engine.retry(RUN)
    assert world.now.status in ("failed", "verified_complete")


@pytest.mark.parametrize("options", [{}, {"timeout": 60}])
@pytest.mark.parametrize("mapped", [False, True])
def test_a_traceback_from_a_step_shows_only_the_users_frames(world, options, mapped):
    @melra.read(**options)
    def look(item):
        throw(Declined())

    def body():
        return look.map([1, 2]) if mapped else look(1)

    frames = traceback.extract_tb(world.failure(body).__traceback__)
    assert [frame.name for frame in frames] == ["body", "look", "throw"]


def test_a_traceback_from_a_bug_ends_in_the_users_frames(world):
    def body():
        throw(KeyError())

    frames = traceback.extract_tb(world.raises(KeyError, body).__traceback__)
    assert [frame.name for frame in frames[-2:]] == ["body", "throw"]
