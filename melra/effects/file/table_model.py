from melra.document import MAX_PATH_CHARS, BadFields, about, document
from melra.effects.file.model import TextEncoding

_SOURCES = ("csv", "jsonl", "lines", "glob")
MAX_SKIP = 1_000_000_000


@document
class Table:
    """Where the items of a batch come from, in the workspace."""

    csv: str | None = about(
        "A file with a header. An item is a row's text, by column.",
        default=None,
        min_length=1,
        max_length=MAX_PATH_CHARS,
    )
    jsonl: str | None = about(
        "A file with a JSON value on each line.",
        default=None,
        min_length=1,
        max_length=MAX_PATH_CHARS,
    )
    lines: str | None = about(
        "A file. An item is a line that is not empty.",
        default=None,
        min_length=1,
        max_length=MAX_PATH_CHARS,
    )
    glob: str | None = about(
        "A pattern, such as `logs/**/*.gz`. An item is a file's path.",
        default=None,
        min_length=1,
        max_length=MAX_PATH_CHARS,
    )
    skip: int | None = about(
        "How many lines to pass over at the top, such as a title.", default=None, ge=0, le=MAX_SKIP
    )
    delimiter: str | None = about(
        "For `csv`: one character, or `tab`. By default a comma, semicolon or tab, as found.",
        default=None,
    )
    encoding: TextEncoding | None = about(
        "By default as a byte-order mark says, or else UTF-8, or else Windows-1252.", default=None
    )

    def __post_init__(self) -> None:
        faults = {}
        given = [key for key in _SOURCES if getattr(self, key) is not None]
        if not given:
            faults["csv"] = "is required, or else one of `jsonl`, `lines` and `glob`"
        elif len(given) > 1:
            faults[given[1]] = f"there is a `{given[0]}` too; keep one of them"
        elif "\0" in self.path:
            faults[given[0]] = "may not contain a NUL character"
        if self.delimiter is not None and self.csv is None:
            faults["delimiter"] = "belongs to `csv`; remove it"
        elif (mark := self.separator) is not None and (len(mark) != 1 or mark in '"\r\n\0'):
            faults["delimiter"] = "must be `tab`, or one character that is no quote or line break"
        for key in ("skip", "encoding") if self.glob is not None else ():
            if getattr(self, key) is not None:
                faults[key] = "is for a file's text, which `glob` does not read; remove it"
        if faults:
            raise BadFields(faults)

    @property
    def path(self) -> str:
        return self.csv or self.jsonl or self.lines or self.glob or ""

    @property
    def separator(self) -> str | None:
        return "\t" if self.delimiter in ("tab", r"\t") else self.delimiter
