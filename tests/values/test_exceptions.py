"""Exceptions as plain data."""

import io
import traceback
from dataclasses import dataclass
from email.message import Message
from urllib.error import HTTPError

import pydantic
import pytest
from msgspec import json

from melra import StepFailed
from melra.pipeline.values import exceptions
from tests.values.failures import FAILURES, Declined, Reason, portrait, raised_by


def described(error):
    return json.decode(json.encode(exceptions.describe(error, __name__)))


def rebuilt(error, known=()):
    return exceptions.rebuild(described(error), __name__, known)


@pytest.mark.parametrize("error", FAILURES, ids=lambda error: type(error).__name__)
def test_the_type_message_args_and_attributes_come_back(error):
    assert portrait(rebuilt(error)) == portrait(error)


def test_an_attribute_that_cannot_be_stored_is_left_out():
    error = Declined("visa", reason=Reason.FUNDS)
    error.connection, error.itself = object(), error
    assert vars(rebuilt(error)) == {"card": "visa", "reason": Reason.FUNDS}


@pytest.mark.parametrize(
    "error", [KeyError(Reason.FUNDS), ValueError(object()), ValueError("first", object())]
)
def test_an_argument_that_cannot_be_stored_costs_neither_the_type_nor_the_message(error):
    back = rebuilt(error)
    assert (type(back), str(back), repr(back)) == (type(error), str(error), repr(error))


def test_an_http_error_keeps_its_code_and_can_be_printed():
    back = rebuilt(HTTPError("/a", 404, "Not Found", Message(), io.BytesIO()))
    assert (type(back), back.code) == (HTTPError, 404)
    assert "HTTP Error 404: Not Found" in traceback.format_exception(back)[-1]


def test_a_local_class_is_found_and_not_the_one_that_slots_replaced():
    class Base(Exception): ...

    @dataclass(slots=True)
    class Local(Base):
        count: int

    assert type(rebuilt(Local(1))) is Local
    assert type(rebuilt(Local(1), (Base,))) is Local


def test_a_frozen_dataclass_is_rebuilt():
    @dataclass(frozen=True)
    class Frozen(Exception):
        count: int

    assert portrait(rebuilt(Frozen(1))) == portrait(Frozen(1))


def test_a_known_class_does_not_stand_in_for_another_of_its_name():
    mine = type("ConnectionError", (Exception,), {"__module__": __name__})
    assert type(rebuilt(ConnectionError("lost"), (mine,))) is ConnectionError


def test_a_class_whose_wording_has_changed_is_still_rebuilt():
    class Reworded(Exception): ...

    record = described(Reworded("old"))
    Reworded.__str__ = lambda self: "new"
    assert type(exceptions.rebuild(record, __name__)) is Reworded


def test_a_class_that_only_exists_once_the_step_has_run_is_step_failed_from_the_start():
    def step():
        class Inner(ValueError): ...

        raise Inner("no")

    back = rebuilt(raised_by(step))
    assert (type(back), back.message) == (StepFailed, "Inner: no")


def test_a_message_that_needs_a_live_object_gives_step_failed():
    class Live(Exception):
        def __str__(self):
            return self.stream.getvalue()

    error = Live()
    error.stream = io.StringIO("details")
    back = rebuilt(error)
    assert (type(back), back.message) == (StepFailed, "Live: details")


def test_a_type_that_cannot_be_made_gives_step_failed_with_the_message():
    error = raised_by(pydantic.TypeAdapter(int).validate_python, "x")
    back = rebuilt(error)
    assert (type(back), back.message) == (StepFailed, f"ValidationError: {error}")


@pytest.mark.parametrize(
    "change", [{"type": "Gone"}, {"type": "int"}, {"type": "SystemExit"}, {"module": "gone"}]
)
def test_a_name_that_is_no_longer_an_exception_gives_step_failed(change):
    assert type(exceptions.rebuild(described(ValueError("no")) | change, __name__)) is StepFailed


def test_an_exception_that_cannot_be_printed_is_still_described():
    class Mute(Exception):
        def __str__(self):
            raise RuntimeError

    assert type(rebuilt(Mute())) is Mute
    assert exceptions.summary(Mute()) == "Mute: (its __str__ failed)"
