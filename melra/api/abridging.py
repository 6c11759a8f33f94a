"""A command's output, cut down to what a client or a page can take."""

from melra.effects.terminal.capture import clip, cut_at
from melra.evidence.inexact import INEXACT
from melra.shown import Json
from melra.spec.stored import as_written


def abridged(request: bytes, output: Json) -> Json:
    """To its `maxOutputChars`. The log may hold more, for expressions and evidence."""
    if "stdout" not in output:
        return output
    limit = as_written(request)["operation"].get("maxOutputChars")
    for name, keep_end in (("stdout", False), ("stderr", True)):
        if (
            isinstance(limit, int)
            and isinstance(text := output.get(name), str)
            and len(text) > limit
        ):
            inexact = {**output.get(INEXACT, {}), name: cut_at(limit, keep_end=keep_end)}
            shorter = clip(text, limit, keep_end=keep_end)
            output = output | {name: shorter, "truncated": True, INEXACT: inexact}
    return output
