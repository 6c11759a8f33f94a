"""numpy's arrays and scalars, as their dtype, their shape and a flat list of their items."""

import math
import sys
from typing import Any

from melra.values.libraries.form import Form

# As many numbers as a value has room for. Said first, since listing more could exhaust memory.
_MAX_ITEMS = 2**23
# Python's own numbers hold no more than this many bytes of each.
_WIDEST = {"f": 8, "c": 16}


def _take_apart(value: Any) -> dict[str, Any]:
    numpy = sys.modules["numpy"]
    if isinstance(value, numpy.ndarray) and type(value) is not numpy.ndarray:
        raise ValueError("make a plain array of it, as with numpy.asarray() or its filled()")
    if value.size > _MAX_ITEMS:
        limit = f"it has over {_MAX_ITEMS:,} items"
        raise ValueError(f"{limit}; keep it in a file, and pass that file's path")
    flat = numpy.asarray(value).ravel()
    dtype = flat.dtype
    if dtype.kind == "V":
        raise ValueError("its dtype is structured; make a dict of its fields, or use its tolist()")
    if dtype.kind not in "biufcmMOSU" or dtype.itemsize > _WIDEST.get(dtype.kind, dtype.itemsize):
        raise ValueError(f"its dtype is {dtype}; convert it with astype(), as to float or object")
    if dtype.kind in "mM":
        items = flat.astype(str if dtype.kind == "M" else "int64").astype(object)
        items[numpy.isnat(flat)] = None
        if numpy.array(items.tolist(), dtype).tobytes() != flat.tobytes():
            raise ValueError("a time in it is out of range; convert it with astype('int64')")
        flat = items
    return {"dtype": dtype.str, "shape": list(value.shape), "items": flat.tolist()}


def _put_together(kind: Any, parts: dict[str, Any]) -> Any:
    numpy, items = sys.modules["numpy"], parts["items"]
    if (dtype := numpy.dtype(parts["dtype"])).kind == "O":
        # `array` would take items that are lists for another dimension.
        return numpy.fromiter(items, dtype, len(items)).reshape(parts["shape"])
    array = numpy.array(items, dtype).reshape(parts["shape"])
    return array if kind is numpy.ndarray else array[()]


def _show(parts: dict[str, Any]) -> Any:
    items, (code, _, unit) = parts["items"], parts["dtype"].removesuffix("]").partition("[")
    if code.endswith("m8") and unit:
        items = [None if count is None else f"{count} {unit}" for count in items]
    return _nested(items, parts["shape"])


def _nested(items: list[Any], shape: list[int]) -> Any:
    if not shape:
        return items[0]
    if len(shape) == 1 or not items:
        return items
    step = math.prod(shape[1:])
    return [_nested(items[at : at + step], shape[1:]) for at in range(0, len(items), step)]


FORMS = (Form("numpy", "numpy", ("ndarray", "generic"), _take_apart, _put_together, _show),)
