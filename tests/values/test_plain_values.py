"""Values that need no annotation come back exactly, and others are refused with their place."""

import os
import subprocess
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from pathlib import Path, PurePosixPath, PureWindowsPath
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import melra
from melra.values import codec, scalars
from tests.values.trips import exactly, loaded, refusal, stored, trip

TEXT = st.text(st.characters(exclude_categories=()), max_size=6) | st.sampled_from(
    ["$", "v", "class", "\ud800", "\ud83d\ude00", "\0"]
)
OFFSETS = st.timedeltas(timedelta(hours=-23), timedelta(hours=23))
ZONES = st.one_of(
    st.sampled_from([None, UTC, ZoneInfo("Europe/Paris"), ZoneInfo("Australia/Lord_Howe")]),
    st.builds(timezone, OFFSETS),
    st.builds(timezone, OFFSETS, st.sampled_from(["CET", "UTC", ""])),
)
SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers() | st.integers(-(2**200), 2**200),
    st.floats(),
    TEXT,
    st.binary(max_size=6),
    st.decimals().filter(lambda number: not number.is_snan()),
    st.uuids(),
    st.builds(Path, TEXT),
    st.dates(),
    st.datetimes(timezones=ZONES),
    st.times(timezones=ZONES),
    st.timedeltas(),
)
KEYS = SCALARS | st.tuples(SCALARS, SCALARS) | st.frozensets(SCALARS, max_size=3)
VALUES = st.recursive(
    KEYS | st.sets(KEYS, max_size=3),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.lists(inner, max_size=3).map(tuple),
        st.dictionaries(TEXT, inner, max_size=3),
        st.dictionaries(KEYS, inner, max_size=3),
    ),
    max_leaves=8,
)


@settings(max_examples=300)
@given(VALUES)
def test_any_plain_value_comes_back_exactly(value):
    assert exactly(trip(value)) == exactly(value)


@given(VALUES)
def test_a_value_that_looks_like_the_stored_form_of_another_stays_itself(value):
    tree = codec.encode(value, codec.NO_CLASSES, "")
    assert exactly(trip(tree)) == exactly(tree)


@given(st.lists(st.integers(0, 3) | st.sampled_from(["a", "$"]), max_size=6))
def test_a_refusal_names_the_place_however_deep_it_is(path):
    value = object()
    for key in reversed(path):
        value = {key: value} if isinstance(key, str) else [*range(key), value]
    place = " at " + "".join(f"[{key!r}]" for key in path) if path else ""
    assert f"argument x of step#1 cannot be stored{place}: " in refusal(stored, value)


def test_the_edges_of_each_type_come_back_exactly():
    for value in [
        *(-0.0, 1e22, 5e-324, float("nan"), float("-inf")),
        *(2**63 - 1, 2**63, -(2**63), -(2**63) - 1, -(10**5000)),
        *(Decimal("1.10"), Decimal("-0"), Decimal("sNaN"), Decimal("0." + "1" * 99)),
        *(bytearray(b"\xff"), PurePosixPath("//a"), PureWindowsPath("C:/a")),
        *({1: "a", "1": "b"}, {"b": 1, "a": 2}, timedelta.max, timedelta.min, datetime.max),  # noqa: DTZ901
        datetime(2025, 10, 26, 2, 30, tzinfo=ZoneInfo("Europe/Paris"), fold=1),
    ]:
        assert exactly(trip(value)) == exactly(value)


@pytest.mark.parametrize("base", [int, float, str, bytes, list, tuple, dict, set, Decimal])
def test_a_subclass_of_a_built_in_is_refused_and_not_flattened(base):
    kind = type("Mine", (base,), {})
    assert "register_codec(Mine" in refusal(stored, kind(), kind)


@pytest.mark.parametrize(
    "value", [OrderedDict(), defaultdict(list), Counter(), deque(), range(1), int]
)
def test_another_type_is_refused_with_a_remedy(value):
    assert f"register_codec({type(value).__name__}, " in refusal(stored, [value])


def test_a_zone_whose_rules_cannot_be_stored_is_refused():
    class Seasonal(tzinfo):
        def utcoffset(self, when):
            return when and timedelta(hours=when.month)

    assert "use zoneinfo.ZoneInfo" in refusal(stored, datetime(2025, 1, 1, tzinfo=Seasonal()))


def test_a_cycle_is_refused_but_a_shared_part_is_copied():
    shared, cycle = [1], {}
    cycle["self"] = [cycle, cycle]
    assert "contains itself" in refusal(stored, cycle)
    assert trip([shared, shared]) == [[1], [1]]


@pytest.mark.parametrize("wrap", [lambda v: [v], lambda v: (v,), lambda v: {1: v}])
def test_nesting_is_allowed_up_to_the_limit(wrap):
    value = 1
    for _ in range(codec.MAX_DEPTH):
        value = wrap(value)
    assert trip(value) == value
    assert "nested more than 50 deep" in refusal(stored, wrap(value))


def test_a_value_may_be_64_mib():
    text = "a" * (64 << 20)
    assert len(trip(text)) == len(text)


@pytest.mark.parametrize("piece", ["aa", "é", b"aa"])
def test_the_size_limit_counts_the_bytes_of_all_the_parts(piece):
    assert "at [64]: it is over 64 MiB" in refusal(stored, [piece * (1 << 19)] * 65)


def test_a_set_is_stored_the_same_whatever_the_hash_seed():
    code = (
        "from melra.values import codec\n"
        "value = {*'abcdefgh', b'x', 1, None, frozenset('xyz'), ('t', frozenset('pq'))}\n"
        "print(codec.encode(value, codec.NO_CLASSES, ''))"
    )
    printed = {
        subprocess.check_output(
            [sys.executable, "-c", code], env={**os.environ, "PYTHONHASHSEED": seed}
        )
        for seed in "123"
    }
    assert len(printed) == 1


class Money:
    def __init__(self, amount):
        self.amount = Decimal(amount)


@pytest.fixture
def own_codecs(monkeypatch):
    monkeypatch.setattr(scalars, "BY_TYPE", dict(scalars.BY_TYPE))
    monkeypatch.setattr(scalars, "BY_TAG", dict(scalars.BY_TAG))


@pytest.mark.usefixtures("own_codecs")
class TestRegisteredCodecs:
    def test_it_needs_no_annotation_and_may_give_any_storable_value(self):
        melra.register_codec(Money, lambda money: money.amount, Money)
        (back,) = trip([Money("1.10")])
        assert (type(back), str(back.amount)) == (Money, "1.10")

    def test_it_does_not_cover_subclasses(self):
        melra.register_codec(Money, lambda money: money.amount, Money)
        assert "register_codec(Euros" in refusal(stored, type("Euros", (Money,), {})(1))

    def test_a_failure_to_encode_or_to_decode_is_a_refusal(self):
        melra.register_codec(Money, lambda money: 1 / int(money.amount), lambda v: v.missing)
        assert "at [0]: a Money could not be encoded" in refusal(stored, [Money(0)])
        assert "the result of step#1 cannot be rebuilt" in refusal(trip, Money(1))

    def test_a_value_whose_codec_is_gone_asks_for_it(self):
        melra.register_codec(Money, lambda money: money.amount, Money)
        data = stored(Money(1))
        del scalars.BY_TAG["codec Money"]
        assert "needs the codec Money" in refusal(loaded, data)

    def test_two_modules_cannot_register_one_name(self):
        melra.register_codec(Money, str, Money)
        other = type("Money", (), {"__module__": "elsewhere"})
        assert "rename one" in refusal(melra.register_codec, other, str, other)

    @pytest.mark.parametrize(
        "args", [(str, str, str), (frozenset, list, frozenset), (1, str, str), (Money, None, None)]
    )
    def test_a_registration_that_could_not_work_is_refused(self, args):
        assert "codec_invalid" in refusal(melra.register_codec, *args)
