"""pandas' frames, series, indexes and scalars, as numpy arrays and what gives those a meaning."""

import sys
from typing import Any

from melra.values.libraries.form import Form
from melra.values.scalars import zone_from, zone_of

Parts = dict[str, Any]

_MASKED = ("BooleanArray", "FloatingArray", "IntegerArray")


def _pandas() -> Any:
    return sys.modules["pandas"]


def _values(column: Any) -> Any:
    """Those of a series or an index."""
    is_numpys = isinstance(column.dtype, sys.modules["numpy"].dtype)
    return column.to_numpy() if is_numpys else column.array


def _array_parts(array: Any) -> Parts:
    dtype, name = array.dtype, type(array).__name__
    if name == "Categorical":
        return {"categories": array.categories, "codes": array.codes, "ordered": array.ordered}
    if name == "IntervalArray":
        return {"left": array.left, "right": array.right, "closed": array.closed}
    if name == "DatetimeArray" and array.tz is not None:
        return {"utc": array.tz_convert(None).to_numpy(), "zone": zone_of(array.tz)}
    if name == "PeriodArray":
        return {"ordinals": array.asi8, "dtype": str(dtype), "items": [*map(str, array)]}
    if name in _MASKED:
        return {"data": array.to_numpy(dtype.numpy_dtype, na_value=0), "mask": array.isna()}
    if isinstance(dtype, _pandas().StringDtype):
        items = array.to_numpy(object, na_value=None).tolist()
        return {"items": items, "storage": dtype.storage, "missing": dtype.na_value}
    raise ValueError(f"its dtype is {dtype}; convert it with to_numpy(), or astype(object)")


def _array(kind: Any, parts: Parts) -> Any:
    pandas = _pandas()
    match parts:
        case {"codes": _}:
            return kind.from_codes(**parts)
        case {"left": _}:
            return kind.from_arrays(**parts)
        case {"utc": utc, "zone": zone}:
            return pandas.array(utc).tz_localize("UTC").tz_convert(zone_from(zone))
        case {"ordinals": ordinals, "dtype": dtype}:
            return kind(ordinals, dtype=pandas.PeriodDtype(dtype))
        case {"data": data, "mask": mask}:
            return kind(data, mask)
        case _:
            dtype = pandas.StringDtype(parts["storage"])
            if parts["missing"] is not dtype.na_value:
                dtype = pandas.StringDtype(parts["storage"], parts["missing"])
            return pandas.array(parts["items"], dtype)


def _show_array(parts: Parts) -> Any:
    match parts:
        case {"codes": codes, "categories": categories}:
            return [None if code < 0 else categories[code] for code in codes]
        case {"left": left, "right": right, "closed": closed}:
            return [_show_interval([*ends, closed]) for ends in zip(left, right, strict=True)]
        case {"utc": utc}:
            return [moment and f"{moment}Z" for moment in utc]
        case {"data": data, "mask": mask}:
            return [None if gone else item for item, gone in zip(data, mask, strict=True)]
        case _:
            return parts["items"]


def _show_interval(parts: list[Any]) -> str:
    left, right, closed = parts
    brackets = {"left": "[)", "right": "(]", "both": "[]", "neither": "()"}[closed]
    return f"{brackets[0]}{left}, {right}{brackets[1]}"


def _index_parts(index: Any) -> Parts:
    pandas = _pandas()
    if isinstance(index, pandas.MultiIndex):
        return {"levels": [*index.levels], "codes": [*index.codes], "names": [*index.names]}
    if isinstance(index, pandas.RangeIndex):
        return {"range": [index.start, index.stop, index.step], "name": index.name}
    parts = {"values": _values(index), "name": index.name}
    if isinstance(index, pandas.DatetimeIndex | pandas.TimedeltaIndex) and index.freq is not None:
        if not _names_its_frequency(index):
            raise ValueError(f"its frequency, {index.freq!r}, has no name; set its freq to None")
        parts["freq"] = index.freqstr
    return parts


def _names_its_frequency(index: Any) -> bool:
    try:
        return bool(_pandas().tseries.frequencies.to_offset(index.freqstr) == index.freq)
    except ValueError:
        return False


def _index(kind: Any, parts: Parts) -> Any:
    match parts:
        case {"levels": _}:
            return kind(**parts)
        case {"range": bounds, "name": name}:
            return kind(*bounds, name=name)
        case {"values": values, "name": name, "freq": freq}:
            return kind(values, name=name, freq=freq)
        case _:
            values = parts["values"]
            return kind(values, dtype=values.dtype, name=parts["name"])


def _show_index(parts: Parts) -> Any:
    match parts:
        case {"levels": levels, "codes": codes}:
            pairs = zip(levels, codes, strict=True)
            return _rows([_show_array({"categories": c, "codes": each}) for c, each in pairs])
        case {"range": bounds}:
            return list(range(*bounds))
        case _:
            return parts["values"]


def _table_parts(table: Any) -> Parts:
    if table.ndim == 1:
        own = {"name": table.name, "data": _values(table)}
    else:
        own = {"columns": table.columns, "data": [_values(each) for _, each in table.items()]}
    unique = not table.flags.allows_duplicate_labels
    return {**own, "index": table.index, "attrs": table.attrs, "unique": unique}


def _table(kind: Any, parts: Parts) -> Any:
    def series(values: Any, name: Any = None) -> Any:
        # Without its dtype, pandas would infer another for objects.
        return _pandas().Series(values, dtype=values.dtype, name=name)

    if "columns" in parts:
        rows = range(len(parts["index"]))
        table = kind(dict(enumerate(map(series, parts["data"]))), index=rows)
        table.columns = parts["columns"]
    else:
        table = series(parts["data"], parts["name"])
    table.index, table.attrs = parts["index"], parts["attrs"]
    table.flags.allows_duplicate_labels = not parts["unique"]
    return table


def _show_table(parts: Parts) -> Any:
    """As pandas' own `split` orientation."""
    shown: Parts = {key: parts[key] for key in ("name", "columns", "index") if key in parts}
    shown["data"] = _rows(parts["data"]) if "columns" in parts else parts["data"]
    return shown | ({"attrs": parts["attrs"]} if parts["attrs"] else {})


def _rows(columns: list[list[Any]]) -> list[list[Any]]:
    return [list(row) for row in zip(*columns, strict=True)]


def _timestamp(kind: Any, parts: list[Any]) -> Any:
    _, utc, zone = parts
    return kind(utc) if zone is None else kind(utc, tz="UTC").tz_convert(zone_from(zone))


def _first(parts: list[Any]) -> Any:
    return parts[0]


FORMS = (
    Form("table", "pandas", ("DataFrame", "Series"), _table_parts, _table, _show_table),
    Form("index", "pandas", ("Index",), _index_parts, _index, _show_index),
    Form("column", "pandas.arrays", ("ExtensionArray",), _array_parts, _array, _show_array),
    Form(
        "timestamp",
        "pandas",
        ("Timestamp",),
        lambda moment: [moment.isoformat(), moment.to_datetime64(), zone_of(moment.tzinfo)],
        _timestamp,
        _first,
    ),
    Form(
        "span",
        "pandas",
        ("Timedelta",),
        lambda span: [span.isoformat(), span.to_timedelta64()],
        lambda kind, parts: kind(parts[1]),
        _first,
    ),
    Form(
        "period",
        "pandas",
        ("Period",),
        lambda period: [str(period), period.ordinal, period.freqstr],
        lambda kind, parts: kind(ordinal=parts[1], freq=parts[2]),
        _first,
    ),
    Form(
        "interval",
        "pandas",
        ("Interval",),
        lambda interval: [interval.left, interval.right, interval.closed],
        lambda kind, parts: kind(*parts),
        _show_interval,
    ),
    Form(
        "missing",
        "pandas.api.typing",
        ("NAType", "NaTType"),
        lambda value: None,
        lambda kind, _: _pandas().NA if kind.__name__ == "NAType" else _pandas().NaT,
    ),
)
