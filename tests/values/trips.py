"""The way that a value takes through the log, and a strict notion of coming back the same."""

from datetime import datetime, time
from typing import Any

import pytest
from msgspec import json

from melra import UsageError
from melra.values import codec
from melra.values.classes import Classes


def stored(value, annotation=Any):
    return json.encode(codec.encode(value, Classes(annotation), "argument x of step#1"))


def loaded(data, annotation=Any):
    return codec.decode(json.decode(data), Classes(annotation), "the result of step#1")


def trip(value, annotation=Any):
    return loaded(stored(value, annotation), annotation)


def exactly(value):
    """Equal only for values of the same types throughout, and equal for NaN."""
    kind = type(value)
    if kind in (list, tuple):
        return kind, tuple(map(exactly, value))
    if kind in (set, frozenset):
        return kind, tuple(sorted(repr(exactly(item)) for item in value))
    if kind is dict:
        return kind, tuple(map(exactly, value.items()))
    if kind in (datetime, time):
        return kind, value.isoformat(), value.fold, value.tzinfo, value.tzname()
    return kind, hex(value) if kind is int else repr(value)


def comes_back(value, annotation=None):
    back = trip(value, annotation or type(value))
    return back == value and exactly(back) == exactly(value)


def refusal(action, *args):
    with pytest.raises(UsageError) as raised:
        action(*args)
    return str(raised.value)
