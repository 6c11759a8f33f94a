"""The functions that an expression may call: JMESPath's, and `from_json()`."""

from functools import lru_cache
from typing import Any

import jmespath
import msgspec
from jmespath import functions

from melra.spec.shapes import children
from melra.spec.source.limits import MAX_DEPTH


class _Functions(functions.Functions):
    @functions.signature({"types": ["string"]})
    def _func_from_json(self, text: str) -> Any:
        return _from_json(text)


# Each item of a for_each may parse the same long text.
@lru_cache(maxsize=4)
def _from_json(text: str) -> Any:
    value = msgspec.json.decode(text.removeprefix("\ufeff"))
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        if not (level := [inner for each in level for _, inner in children(each)]):
            return value
    raise RecursionError


OPTIONS = jmespath.Options(custom_functions=_Functions())
_TABLE: dict[str, Any] = _Functions.FUNCTION_TABLE
SIGNATURES = {name: entry["signature"] for name, entry in _TABLE.items()}
