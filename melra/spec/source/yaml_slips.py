"""Saying what to write, where the parser says only what it did not expect."""

import re

from melra.spec.source.limits import TOO_DEEP
from melra.spec.suggestions import nearest

NO_BREAK_SPACE = "there is a no-break space here, U+00A0; replace it with a plain one"
QUOTE_EXPRESSION = (
    'a ${{ }} inside [ ] or { }, or in a value with ": " in it, needs quotes around the whole'
    ' value, as in "${{ x }}"'
)
_TAB = "YAML is indented with spaces; replace the tab with them"
_QUOTE = "put the whole value in quotes"
_QUOTED = re.compile(r"""(?<![\w`])(?:"(?:[^"\\]|\\.)*+"|'[^']*+')""")
_NAME = r"([^\s,\[\]{}]{0,100})"

# By a pattern in the parser's message; the first that fits.
_REMEDIES = {
    "recursion limit": TOO_DEEP,
    r"\btabs?\b": _TAB,
    "character: ``": f"remove a Markdown fence and the one that ends it; for text, {_QUOTE}",
    "BOM": "there is an invisible character here, U+FEFF; remove it",
    r"\btag\b|anchor": f"! begins a tag, & an anchor and * an alias; for text, {_QUOTE}",
    "surrogate|Unicode": r"write the character itself, or as \U and eight hex digits",
    "escape|hexadecimal": r"in double quotes a backslash is written \\; or use single quotes",
    "unclosed quote|multiline quoted": "a quote is opened and never closed; close it",
    "simple key": "a key needs a colon and a space after it; more lines of a text need indenting",
    "consecutive comments": "too many comments follow keys; move these above their key",
    "flow|bracket": "close each [ and {, put commas between items, and quote text with ,:[]{}",
    "unexpected character|cannot start": f"a value cannot begin like this; {_QUOTE}",
    "mapping values": f'if ": " is part of the text, {_QUOTE}; otherwise mend the indentation',
    "": f"line this up with its neighbours; if it is all one text, {_QUOTE}",
}


def explain(error: str, text: str) -> tuple[str, int]:
    """The remedy and the line."""
    place = re.search(r"at char (\d+) line (\d+) column (\d+)", error)
    index, line, column = map(int, place.groups()) if place else (0, 1, 1)
    *lines, rest = f"{text}\n\n".split("\n", line)
    if "plain scalar, found a tab" in error and (tab := re.search(r"(?m)^ *\t[ \t]*[^\s#]", rest)):
        return _TAB, line + 1 + rest.count("\n", 0, tab.start())  # its place is the value above
    # A key with one after its colon is read as text, which may run on into the next line.
    for back, each in enumerate(reversed(lines[-2:])):
        if re.match(r"[ -]*+(\w++:)?\xa0", each):
            return NO_BREAK_SPACE, line - back
    if "unknown anchor" in error and (alias := re.match(_NAME, lines[-1][column:])):
        best = nearest(alias[0], dict.fromkeys(re.findall(f"&{_NAME}", text[:index])))
        remedy = f"Did you mean *{best}?" if best else "Add it, or put the text in quotes"
        return f"no anchor &{alias[0]} comes before this alias. {remedy}", line
    remedy = next(remedy for said, remedy in _REMEDIES.items() if re.search(said, error))
    near = _QUOTED.sub("", lines[-1][max(0, column - 2000) : column + 2000])
    if "${{" in near and re.search("flow|bracket|mapping values", error):
        remedy = QUOTE_EXPRESSION
    elif near.lstrip().startswith(("//", "/*")):
        remedy = "a comment in YAML begins with #"
    return f"{remedy} (column {column})", line
