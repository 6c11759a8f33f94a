"""Values of pydantic's field types, numpy and pandas come back exactly, and are shown plainly."""

import json
import re
import subprocess
import sys
from datetime import date, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from ipaddress import IPv4Network
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pydantic
import pydantic_core
import pytest

from melra.values import codec
from melra.values.plain import as_plain
from melra.values.spelling import spelled
from tests.values.trips import comes_back, loaded, refusal, stored, trip

PARIS = ZoneInfo("Europe/Paris")


def tree_of(value):
    return json.loads(json.dumps(codec.encode(value, codec.ANY_CLASS, "it")))


class Birthday(pydantic.Secret[date]): ...


class Hook(pydantic.HttpUrl): ...


FIELDS = [
    (pydantic.HttpUrl, "https://example.org/a?b=c"),
    (Annotated[pydantic.AnyUrl, pydantic.UrlConstraints(preserve_empty_path=True)], "http://a.org"),
    (pydantic.PostgresDsn, "postgres://me@a:1,b:2/shop"),
    (pydantic_core.Url, "https://example.org/"),
    (Hook, "https://example.org/hook"),
    (pydantic.IPvAnyAddress, "fe80::1%eth0"),
    (pydantic.IPvAnyInterface, "192.0.2.1/24"),
    (IPv4Network, "192.0.2.0/24"),
    (pydantic.ByteSize, 1024),
    (re.Pattern, "(?i)^a+$"),
    (pydantic.conint(gt=0), 1),
    (pydantic.constr(to_upper=True), "A"),
    (pydantic.condecimal(decimal_places=2), "1.10"),
    (pydantic.UUID4, "6f1d2f0e-3c7b-4c59-8f0a-1c2d3e4f5a6b"),
    (pydantic.PastDate, "2001-02-03"),
    (Fraction, "1/3"),
    (complex, "(1+2j)"),
]


@pytest.mark.parametrize(("annotation", "plain"), FIELDS, ids=lambda each: str(each)[-30:])
def test_a_field_of_pydantics_types_comes_back_and_is_shown_as_it_is_written(annotation, plain):
    model = pydantic.create_model("Model", field=(annotation, ...))(field=plain)
    assert comes_back(model)
    assert type(trip(model, type(model)).field) is type(model.field)
    assert as_plain(tree_of(model)) == {"field": plain}


def test_a_patterns_flags_and_a_mailboxs_name_are_kept_and_shown():
    values = [re.compile("a", re.I | re.S), pydantic.NameEmail("Ada", "ada@example.org")]
    assert comes_back(values)
    assert as_plain(tree_of(values)) == ["(?is)a", "Ada <ada@example.org>"]


@pytest.mark.parametrize(
    "secret",
    [
        pydantic.SecretStr("1999"),
        pydantic.SecretBytes(b"1999\xff"),
        pydantic.Secret[int](1999),
        Birthday(date(1999, 1, 2)),
    ],
    ids=lambda secret: type(secret).__name__,
)
def test_a_secret_comes_back_but_is_never_shown(secret):
    back = trip(secret, type(secret))
    assert (type(back), back.get_secret_value()) == (type(secret), secret.get_secret_value())
    assert as_plain(tree_of(secret)) == "**********"
    for value in (secret, {secret: 1}, {1: secret, "1": 2}, pd.Series([secret])):
        tree = tree_of(value)
        shown = str([as_plain(tree), spelled(tree), codec.decode(tree, None, "it")])
        assert "**********" in shown
        assert "1999" not in shown


def test_a_users_subclass_needs_its_annotation_and_must_hold_nothing_more():
    hook = Hook("https://example.org")
    assert "does not name its class, Hook" in refusal(stored, hook)
    hook.label = "mine"
    assert "register_codec(Hook," in refusal(stored, hook, Hook)


@pytest.mark.parametrize(
    "value",
    [
        np.arange(3).sum() > 1,
        np.int8(-1),
        np.uint64(2**64 - 1),
        np.float16(0.1),
        np.float32("nan"),
        np.float64(-0.0),
        np.complex64(1 + 0.1j),
        np.str_("é"),
        np.str_(""),
        np.bytes_(b"\xff"),
        np.datetime64("2030-01-02T03:04:05.123456789"),
        np.datetime64("NaT", "s"),
        np.timedelta64(3, "M"),
        np.array(1.5),
        np.empty((2, 0, 3), "i2"),
        np.arange(12, dtype=">i4").reshape(3, 4).T[::2],
        np.array([np.nan, np.inf, 0.1], "f4"),
        np.array(["a", ""], "U5"),
        np.array(["2030-01-02", "NaT"], "M8[D]"),
        np.array([2**62, "NaT"], "m8[ns]"),
        np.fromiter([[1], [2], Decimal("1.10"), None], object),
    ],
    ids=repr,
)
def test_a_numpy_value_comes_back_with_its_type_dtype_and_shape(value):
    back = trip(value)
    assert (type(back), back.dtype, back.shape) == (type(value), value.dtype, value.shape)
    assert repr(back.tolist()) == repr(value.tolist())


HOURS = pd.date_range("2025-10-26 01:00", periods=3, freq="h", tz=PARIS, name="at")
FRAME = pd.DataFrame(
    {
        "int": np.array([1, 2, 3], "i1"),
        "float": [0.1, np.nan, np.inf],
        "str": ["a", None, "nan"],
        "string": pd.array(["a", None, ""], "string"),
        "texts as objects": pd.Series(["a", "b", "c"], dtype=object),
        "times as objects": pd.Series(list(HOURS), dtype=object),
        "objects": [None, pd.NA, pd.NaT],
        "Int64": pd.array([2**62 + 1, None, 0]),
        "Float32": pd.array([0.1, None, 1], "Float32"),
        "boolean": pd.array([True, None, False]),
        "category": pd.Categorical(["b", None, "b"], ["z", "b"], ordered=True),
        "bins": pd.cut([1, 5, 99], [0, 2, 9]),
        "naive": pd.to_datetime(["2030-01-02", None, "1066-10-14"]).as_unit("s"),
        "zoned": HOURS.insert(1, pd.NaT)[:3],
        "span": pd.to_timedelta([1, None, -5], "ns"),
        "month": pd.PeriodIndex(["2030-01", None, "2031-02"], freq="M"),
    }
)
NOTED = FRAME[["int"]].set_flags(allows_duplicate_labels=False)
NOTED.attrs["source"] = "a test"


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.set_axis(HOURS),
        FRAME.set_index(["str", "int"]),
        FRAME[["int", "int"]][::-1],
        FRAME[:0],
        FRAME[[]],
        FRAME.groupby("category", observed=False).agg({"float": ["min", "max"]}),
        pd.DataFrame(),
        NOTED,
    ],
)
def test_a_frame_comes_back_with_its_dtypes_and_indexes(frame):
    back = trip(frame)
    pd.testing.assert_frame_equal(
        back, frame, check_exact=True, check_index_type=True, check_column_type=True
    )
    assert (stored(back), back.attrs) == (stored(frame), frame.attrs)


@pytest.mark.parametrize("name", FRAME.columns)
def test_a_series_comes_back_with_values_and_an_index_of_any_dtype(name):
    series = FRAME[name].set_axis(pd.Index(FRAME[name], dtype=FRAME[name].dtype))
    back = trip(series)
    pd.testing.assert_series_equal(back, series, check_exact=True, check_index_type=True)
    assert repr(back.tolist()) == repr(series.tolist())


@pytest.mark.parametrize(
    "value",
    [
        *HOURS,
        pd.Timestamp("2030-01-02 03:04:05.123456789"),
        pd.Timestamp("1066-10-14", tz=timezone(timedelta(hours=-3))).as_unit("s"),
        pd.Timedelta(-1, "ns"),
        pd.Timedelta(days=2).as_unit("s"),
        pd.Period("2030Q1"),
        pd.Interval(1, 2, "both"),
    ],
    ids=repr,
)
def test_a_pandas_scalar_comes_back_with_its_unit_and_zone(value):
    assert comes_back(value)
    for name in ("unit", "tz", "fold"):
        assert getattr(trip(value), name, None) == getattr(value, name, None)


def test_what_is_missing_comes_back_as_itself():
    na, nat = trip([pd.NA, pd.NaT])
    assert na is pd.NA
    assert nat is pd.NaT


def test_arrays_and_frames_are_shown_as_rows():
    assert as_plain(tree_of([np.arange(4).reshape(2, 2), np.True_])) == [[[0, 1], [2, 3]], True]
    columns = ["str", "Int64", "category", "bins", "zoned", "span", "month"]
    first = ["a", 2**62 + 1, "b", "(0, 2]", "2025-10-25T23:00:00.000000Z", "1 ns", "2030-01"]
    assert as_plain(tree_of(FRAME[columns][:2])) == {
        "columns": columns,
        "index": [0, 1],
        "data": [first, [None, None, None, "(2, 9]", None, None, "NaT"]],
    }
    assert spelled(tree_of(pd.Series([1.5], ["a"], name="n"))) == (
        "Series({'name': 'n', 'index': ['a'], 'data': [1.5]})"
    )
    assert spelled(tree_of(HOURS[0])) == "Timestamp('2025-10-26T01:00:00+02:00')"


WORKDAYS = pd.offsets.CustomBusinessDay(holidays=["2030-01-02"])


@pytest.mark.parametrize(
    ("value", "advice", "follow"),
    [
        (np.ma.array([1], mask=[1]), "filled()", lambda array: array.filled()),
        (np.zeros(1, "i4,f4"), "tolist()", lambda array: array.tolist()),
        (np.array(["a"], "T"), "astype()", lambda array: array.astype(object)),
        (pd.Series([0], dtype="Sparse[int]"), "astype(object)", lambda s: s.astype(object)),
        (
            pd.date_range("2030", periods=3, freq=WORKDAYS),
            "freq to None",
            lambda index: pd.DatetimeIndex(index, freq=None),
        ),
    ],
)
def test_what_would_not_come_back_is_refused_with_advice_that_works(value, advice, follow):
    assert advice in refusal(stored, value)
    assert repr(trip(follow(value))) == repr(follow(value))


def test_a_vast_array_is_refused_without_being_listed():
    assert "keep it in a file" in refusal(stored, np.broadcast_to(0, 10**12))


def test_a_record_names_only_a_class_of_its_own_family():
    assert "numpy has no load" in refusal(loaded, stored(np.int8(1)).replace(b"int8", b"load"), Any)


def test_a_library_is_imported_only_to_rebuild_its_value_and_is_asked_for_if_it_is_missing():
    script = (
        "import json, sys, melra, pytest\n"
        "from melra.values import codec, plain, spelling\n"
        "tree = json.load(sys.stdin)\n"
        "plain.as_plain(tree), spelling.spelled(tree)\n"
        "pytest.raises(melra.UsageError, codec.encode, object(), codec.NO_CLASSES, 'it')\n"
        "assert not {'numpy', 'pandas', 'pydantic'} & sys.modules.keys()\n"
        "assert codec.decode(tree[0], codec.NO_CLASSES, 'it').sum() == 3\n"
        "sys.modules['pandas'] = None\n"
        "with pytest.raises(melra.UsageError, match='needs pandas.*install'):\n"
        "    codec.decode(tree, codec.NO_CLASSES, 'it')\n"
    )
    tree = tree_of([np.arange(3), FRAME, pydantic.SecretStr("a")])
    subprocess.run([sys.executable, "-c", script], input=json.dumps(tree), text=True, check=True)
