"""Lengths of time as people write them: `30s`, `5m`, `1h30m`, `3d`."""

import re

_UNIT_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}
_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?(ms|[smhdw]) ?")
HOW = "write a number and one of ms, s, m, h, d or w, as in 30s"


def milliseconds(text: str) -> int | None:
    """None unless it is a duration."""
    if not (text := text.strip()) or _PART.sub("", text):
        return None
    return round(sum(float(number) * _UNIT_MS[unit] for number, unit in _PART.findall(text)))
