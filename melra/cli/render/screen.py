"""The terminal. All text passes through here, and none of it is ever read as markup or controls."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import IO

from rich.console import Console
from rich.text import Text

from melra.cli.text import printable

Piece = str | tuple[str, str]  # text, or text and its style

_GAP = "  "
# Prose is not wrapped into a column narrower than this.
_MIN_WRAP_CELLS = 24

_STYLES = {
    "green": ("verified_complete", "verified_success", "allow"),
    "yellow": (
        "awaiting_approval",
        "awaiting_input",
        "waiting_user",
        "paused",
        "suspended",
        "confirm",
        "answer_unfit",
        "result_unfit",
    ),
    "red": (
        "failed",
        "partial",
        "policy_blocked",
        "rejected",
        "budget_exhausted",
        "deny",
        "partially_complete",
    ),
    "bold magenta": ("recovery_required",),
    "cyan": ("running", "verifying", "ready", "compensated"),
}


def styled(status: str) -> tuple[str, str]:
    return status, next((style for style, names in _STYLES.items() if status in names), "dim")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def local(timestamp: str, pattern: str = "%Y-%m-%d %H:%M") -> str:
    return datetime.fromisoformat(timestamp).astimezone().strftime(pattern)


class Screen:
    def __init__(self, file: IO[str] | None = None) -> None:
        self._console = Console(file=file, markup=False, highlight=False, emoji=False)
        # Tasks whose operation a prompt has just shown, so that the summary does not repeat it.
        self.asked_about: set[str] = set()

    @property
    def width(self) -> int:
        return self._console.width

    def say(self, *pieces: Piece, multiline: bool = False, end: str = "\n") -> None:
        # Left unwrapped, so that a command stays one line when it is copied.
        self._console.print(as_text(pieces, multiline), soft_wrap=True, end=end)

    def prose(self, *pieces: Piece, multiline: bool = False) -> None:
        """Breaks between words. Later lines are indented, so that none can pass for one of ours."""
        self._hang(Text(), as_text(pieces, multiline), len(_GAP))

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[Piece]]) -> None:
        """Only the last column gives way when the terminal is narrow. Nothing is cut off."""
        heading = [[(header, "dim") for header in headers]] if any(headers) else []
        cells = [[as_text([cell]) for cell in row] for row in (*heading, *rows)]
        widths = [max(row[at].cell_len for row in cells) for at in range(len(headers) - 1)]
        indent = sum(widths) + len(_GAP) * len(widths)
        for *lead, last in cells:
            for cell, width in zip(lead, widths, strict=True):
                cell.pad_right(width - cell.cell_len)
            self._hang(Text(_GAP).join([*lead, Text()]), last, indent)

    def block(self, text: str, *, indent: str = "  ") -> None:
        """Each line is marked, so that none can pass for a line of ours."""
        for line in text.removesuffix("\n").split("\n"):
            self.say((f"{indent}│ ", "dim"), line, multiline=True)

    def _hang(self, lead: Text, rest: Text, indent: int) -> None:
        """Wraps `rest` beside `lead`, or below it if there is too little room."""
        width, lines = self.width, []
        if not rest or (lead.cell_len + rest.cell_len <= width and "\n" not in rest.plain):
            lines.append(lead + rest)
        else:
            if lead and width - indent < _MIN_WRAP_CELLS:
                lines.append(lead)
                lead, indent = Text(2 * _GAP), 2 * len(_GAP)
            for part in rest.wrap(self._console, max(width - indent, 1)):
                lines.append(lead + part)
                lead = Text(" " * indent)
        for line in lines:
            line.rstrip()
            self._console.print(line, soft_wrap=True)


def as_text(pieces: Iterable[Piece], multiline: bool = False) -> Text:
    text = Text()
    for piece in pieces:
        words, style = (piece, "") if isinstance(piece, str) else piece
        text.append(printable(str(words), multiline=multiline), style)
    return text
