"""Exceptions as plain data."""

import io
import traceback
from dataclasses import dataclass
from email.message import Message
from urllib.error import HTTPError

import pydantic
import pytest
from msgspec import json
from pydantic_core import PydanticCustomError

from melra import StepFailed
from melra.values import exceptions
from tests.values.failures import FAILURES, Declined, Reason, portrait, raised_by


class Row(pydantic.BaseModel):
    quantity: int = pydantic.Field(0, gt=-1)
    tags: list[str] = []
    code: str = ""

    @pydantic.field_validator("code")
    @classmethod
    def known(cls, code):
        if code == "mine":
            raise PydanticCustomError("mine", "{who} took it", {"who": "Ada"})
        raise ValueError("no such code")


def described(error):
    return json.decode(json.encode(exceptions.describe(error, __name__)))


def rebuilt(error, known=()):
    return exceptions.rebuild(described(error), __name__, known)


@pytest.mark.parametrize("error", FAILURES, ids=lambda error: type(error).__name__)
def test_the_type_message_args_and_attributes_come_back(error):
    assert portrait(rebuilt(error)) == portrait(error)


def why_not(thing, name):
    with pytest.raises(AttributeError, match="was not kept in this copy") as raised:
        getattr(thing, name)
    return str(raised.value)


def test_an_attribute_that_cannot_be_stored_says_why_when_it_is_read():
    error = Declined("visa", reason=Reason.FUNDS)
    error.connection, error.itself = [object()], error
    for back in (rebuilt(error), rebuilt(rebuilt(error))):
        assert isinstance(back, Declined)
        assert not isinstance(back, StepFailed)
        assert (repr(back), back.card, back.reason) == (repr(error), "visa", Reason.FUNDS)
        assert "a builtins.object cannot be stored" in why_not(back, "connection")
        assert "contains itself" in why_not(back, "itself")


def test_neither_a_default_nor_a_getattr_answers_for_what_was_not_kept():
    class Wrapping(Exception):
        inner = None

        def __getattr__(self, name):
            return getattr(self.inner, name)

    error = Wrapping()
    error.inner = io.StringIO()
    assert isinstance(back := rebuilt(error), Wrapping)
    assert "Wrapping.inner" in why_not(back, "closed")


def test_what_is_kept_is_bounded():
    error = ValueError("no")
    error.first, error.second, error.last = "a" * 2**24, "b" * 2**24, 1
    back = rebuilt(error)
    assert (back.first, back.last) == (error.first, 1)
    assert "only 32 MiB" in why_not(back, "second")


def test_exceptions_that_hold_each_other_many_times_over_are_bounded(monkeypatch):
    monkeypatch.setattr(exceptions, "_MAX_EXCEPTIONS", 50)
    error = ValueError()
    for _ in range(25):
        inner, error = error, ValueError()
        error.left = error.right = inner
    assert "exceptions are stored" in why_not(rebuilt(error), "right")


def test_a_group_is_split_as_the_original_would_be():
    class Batch(ExceptionGroup):
        def __new__(cls, errors):
            return super().__new__(cls, "a batch", errors)

    back = rebuilt(Batch([KeyError("a"), raised_by(Row, quantity="many")]))
    assert (type(back), back.message) == (Batch, "a batch")
    assert back.subgroup(pydantic.ValidationError).exceptions[0].error_count() == 1


@pytest.mark.parametrize(
    "error", [KeyError(Reason.FUNDS), ValueError(object()), ValueError("first", object())]
)
def test_an_argument_that_cannot_be_stored_costs_neither_the_type_nor_the_message(error):
    back = rebuilt(error)
    assert (type(back), str(back), repr(back)) == (type(error), str(error), repr(error))


def test_an_http_error_keeps_its_code_and_can_be_printed():
    back = rebuilt(HTTPError("/a", 404, "Not Found", Message(), io.BytesIO()))
    assert (isinstance(back, HTTPError), back.code) == (True, 404)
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


def test_a_class_that_only_exists_once_the_step_has_run_gives_its_bases_from_the_start():
    def step():
        class Inner(ValueError, KeyError): ...

        raise Inner("no")

    error = raised_by(step)
    back = rebuilt(error)
    assert type(back).__bases__[:3] == (ValueError, KeyError, LookupError)
    assert not isinstance(back, type(error))
    assert (isinstance(back, StepFailed), back.message) == (True, "Inner: 'no'")


def test_a_message_that_needs_a_live_object_is_kept_as_it_read():
    class Live(Exception):
        def __str__(self):
            return self.stream.getvalue()

    error = Live()
    error.stream = io.StringIO("details")
    back = rebuilt(error)
    assert (isinstance(back, Live), str(back)) == (True, "details")
    assert (isinstance(back, StepFailed), back.message) == (True, "Live: details")
    error.code = 402
    assert (isinstance(back := rebuilt(error), Live), back.code) == (True, 402)
    assert (isinstance(back, StepFailed), back.message) == (True, "Live: details")


@pytest.mark.parametrize(
    "error",
    [
        raised_by(Row, quantity=-1, tags=[object()], code="any"),
        raised_by(Row, code="mine"),
        raised_by(Row.model_validate_json, "{"),
    ],
)
def test_a_validation_error_keeps_its_errors(error):
    back = rebuilt(error)
    assert isinstance(back, pydantic.ValidationError)
    assert (str(back), back.title, repr(back.errors())) == (str(error), "Row", repr(error.errors()))
    assert (isinstance(back, StepFailed), back.message) == (True, f"ValidationError: {error}")


def test_a_validation_error_from_json_keeps_its_wording():
    (detail,) = rebuilt(raised_by(Row.model_validate_json, '{"tags": 1}')).errors()
    assert (detail["type"], detail["msg"]) == ("list_type", "Input should be a valid array")


def test_errors_that_each_repeat_a_large_input_are_all_kept():
    wide = pydantic.create_model("Wide", **{f"f{n}": (int, ...) for n in range(40)})
    assert rebuilt(raised_by(wide, text="a" * 2**20)).error_count() == 40


def test_a_record_with_no_bases_is_rebuilt():
    def record(name, **more):
        return {"module": "builtins", "file": None, "type": name, "message": "no", **more}

    members = {"errors": [record("KeyError", args=[], attributes={}), record("Gone")], "as": "list"}
    held = {"note": {"shown": ["text", "<shown>"]}}
    group = record("ExceptionGroup", args=[{"value": "no"}, members], attributes=held)
    back = exceptions.rebuild(group, __name__)
    assert [*map(type, (back, *back.exceptions))] == [ExceptionGroup, KeyError, StepFailed]
    assert (back.exceptions[1].message, repr(back.note)) == ("Gone: no", "<shown>")


@pytest.mark.parametrize(
    "change", [{"type": "Gone"}, {"type": "int"}, {"type": "SystemExit"}, {"module": "gone"}]
)
def test_a_name_that_is_no_longer_an_exception_gives_its_base(change):
    back = exceptions.rebuild(described(KeyError("no")) | change, __name__)
    assert type(back).__bases__ == (LookupError, StepFailed)


def test_an_exception_that_cannot_be_printed_is_still_described():
    class Mute(Exception):
        def __str__(self):
            raise RuntimeError

    assert type(rebuilt(Mute())) is Mute
    assert exceptions.summary(Mute()) == "Mute: (its __str__ failed)"
