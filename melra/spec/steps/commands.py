"""Splitting a command into words, as a shell would, before any expression has a value."""

import re
import shlex
from functools import lru_cache

from melra.spec import templates
from melra.spec.expressions import Expression
from melra.spec.shapes import join
from melra.spec.steps.parts import BadStep, Field, pieces_of

_PLACEHOLDER = re.compile("\0([0-9]+)\0")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_SCRIPT = "there is no shell; put it in a script and name that, or quote it to pass it as text"
_EXPANSION = re.compile(r"`|\$[\w{(@*?#!$]")
# Each would be passed on as it is, and so do something other than it seems to.
_FOR_A_SHELL = {
    r"&&|\|\||[;\n]": "starts a second command, and there is no shell; make that a step of its own",
    r"[|&<>()]": f"is for a shell, and {_SCRIPT}",
    r"\*": "would not be expanded; use `for: {glob: ...}`, or quote it to pass it as text",
    r"(?<!\S)~": "would not be expanded; write the path out, or quote it to pass it as text",
    r"(?<!\S)#": "would begin a comment; remove that, or quote it to pass it as text",
    r"\A\w+=": "would set a variable; put that in `env`",
    r"\Acd(?= )": "is part of a shell; name the folder in `cwd`",
}


def words_of(command: Field) -> list[Field]:
    if isinstance(command.value, list):
        words = [Field(word, join(command.path, at)) for at, word in enumerate(command.value)]
    elif isinstance(command.value, str) and "\0" not in command.value:
        words = [Field(word, command.path) for word in _split(command)]
    else:
        raise BadStep(command.path, "must be a command, as text or as a list of words")
    if not words:
        raise BadStep(command.path, "is empty; write a command")
    return words


@lru_cache(maxsize=4)  # It is asked for a step's id, its goal and its operation.
def _split(command: Field) -> list[str]:
    pieces = pieces_of(command)
    text = "".join(p if isinstance(p, str) else f"\0{n}\0" for n, p in enumerate(pieces)).strip()
    _refuse_what_needs_a_shell(text, command.path)
    try:
        words = shlex.split(_QUOTED.sub(_as_shlex_reads_it, text))
    except ValueError:
        raise BadStep(command.path, "has a quote that is not closed; close it") from None

    def restored(word: str) -> list[str | Expression]:
        parts = _PLACEHOLDER.split(word)
        return [pieces[int(part)] if at % 2 else part for at, part in enumerate(parts)]

    return [templates.source(restored(word)) for word in words]


def _refuse_what_needs_a_shell(text: str, path: str) -> None:
    expanding = _QUOTED.sub(lambda q: _ESCAPE.sub("_", q[0]) if q[0][0] == '"' else "_", text)
    if found := _EXPANSION.search(expanding.replace(templates.OPENING, "_")):
        remedy = "Use ${{ inputs.NAME }} or ${{ secrets.NAME }}; for text, use single quotes"
        raise BadStep(path, f"has {found[0][0]}, which no shell is there to expand. {remedy}")
    unquoted = _QUOTED.sub("_", text)
    for pattern, fault in _FOR_A_SHELL.items():
        if (found := re.search(pattern, unquoted)) and not re.search("['\"]", unquoted):
            raise BadStep(path, f"has {found[0]!r}, which {fault}")


def _as_shlex_reads_it(quoted: re.Match[str]) -> str:
    """It knows no continued lines, and in double quotes keeps the backslash of `\\$`."""
    if quoted[0][0] == "'":
        return quoted[0]
    return _ESCAPE.sub(lambda e: {"\n": "", "$": "$", "`": "`"}.get(e[1], e[0]), quoted[0])
