"""Saying what to write, where libyaml says only what it did not expect."""

import re

from yaml import MarkedYAMLError

from melra.spec.source.limits import TOO_DEEP

QUOTE_EXPRESSION = (
    'a ${{ }} inside [ ] or { }, or in a value with ": " in it, needs quotes around the whole'
    ' value, as in "${{ x }}"'
)
NO_BREAK_SPACES = "there is a no-break space here, U+00A0; replace it with a plain one"
_QUOTE = "put the whole value in quotes"
_INDENT = "line this up with its neighbours"
# Control characters, and those that libyaml takes for line breaks but editors and YAML 1.2 do not.
_FORBIDDEN = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_QUOTED = re.compile(r"""(?<![\w`])(?:"(?:[^"\\]|\\.)*+"|'[^']*+')""")
_NO_BREAK_SPACE = re.compile(r"[ -]*+(\w++:)?\xa0")
_MAX_LINE_CHARS = 2000

# By a part of libyaml's message; the first that fits.
_REMEDIES = {
    "nesting": TOO_DEEP,
    "Unicode character escape": r"write the character itself, or as \U and eight hex digits",
    "escape character": r"in double quotes a backslash is written \\; or use single quotes",
    "hexdecimal": r"in double quotes a backslash is written \\; or use single quotes",
    "quoted scalar": "a quote is opened and never closed; close it",
    "mapping values": f'if ": " is part of the text, {_QUOTE}; otherwise {_INDENT}',
    "block sequence entries": f"start a list on a line of its own; if this is text, {_QUOTE}",
    "expected ':'": "a key needs a colon and a space after it; more lines of a text need indenting",
    "scanning an alias": f"* begins an alias, of letters, digits, - and _; for text, {_QUOTE}",
    "scanning an anchor": f"& begins an anchor, of letters, digits, - and _; for text, {_QUOTE}",
    "a tag": f"! begins a tag; for text, {_QUOTE}",
    "block scalar": f"| and > begin a text on the lines below; otherwise {_QUOTE}",
    "cannot start any token": f"a value cannot begin with this character; {_QUOTE}",
    "flow": "close each [ and {, put commas between items, and quote text that has , : [ ] { or }",
    "parsing a block": f"{_INDENT}; if text follows a closing quote or bracket, {_QUOTE}",
    "document start": f"this lies outside the document; {_INDENT}",
}


def forbidden_character(text: str) -> tuple[str, int] | None:
    """The remedy and the line."""
    if not (found := _FORBIDDEN.search(text)):
        return None
    code = f"{ord(found[0]):04X}"
    remedy = rf"remove it, or write \u{code} in double quotes"
    line = text.count("\n", 0, found.start()) + 1
    return f"there is an invisible character here, U+{code}; {remedy}", line


def explain(error: MarkedYAMLError, text: str) -> tuple[str, int]:
    """The remedy and the line."""
    said = f"{error.context or ''} {error.problem}".strip()
    mark = error.problem_mark
    unclosed = mark is None or mark.index >= len(text) or "expected ':'" in said
    if unclosed or "document indicator" in said:
        mark = error.context_mark or mark  # the parser gave up long after the slip
    index, line, column = (mark.index, mark.line, mark.column) if mark else (0, 0, 0)
    earlier, _, before = text[max(0, index - _MAX_LINE_CHARS) : index].rpartition("\n")
    after = text[index : index + _MAX_LINE_CHARS].partition("\n")[0]
    # A key with one after its colon is read as text, which may run on into the next line.
    for number, each in ((line + 1, before + after), (line, earlier.rpartition("\n")[2])):
        if _NO_BREAK_SPACE.match(each):
            return NO_BREAK_SPACES, number
    return f"{_remedy(said, before, after)} (column {column + 1})", line + 1


def _remedy(said: str, before: str, after: str) -> str:
    whole = before + after
    if after.startswith("\t") or "a tab character" in said:
        return "YAML is indented with spaces; replace the tab with them"
    if whole.startswith("```"):
        return "this is a Markdown fence; remove it, and the one at the end"
    if whole.lstrip().startswith(("//", "/*")):
        return "a comment in YAML begins with #"
    if "${{" in _QUOTED.sub("", whole) and ("flow" in said or "mapping values" in said):
        return QUOTE_EXPRESSION
    fitting = (remedy for part, remedy in _REMEDIES.items() if part in said)
    return next(fitting, f"this is not YAML ({said}); if it is text, {_QUOTE}")
