"""The terminal. All text passes through here, and none of it is ever read as markup or controls."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from melra.cli.text import printable

Piece = str | tuple[str, str]  # text, or text and its style

_STYLES = {
    "green": ("verified_complete", "verified_success", "allow"),
    "yellow": (
        "awaiting_approval",
        "awaiting_input",
        "waiting_user",
        "paused",
        "suspended",
        "confirm",
    ),
    "red": (
        "failed",
        "partial",
        "policy_blocked",
        "budget_exhausted",
        "deny",
        "partially_complete",
    ),
    "bold magenta": ("recovery_required",),
    "cyan": ("running", "verifying", "ready", "compensated"),
}


def styled(status: str) -> Piece:
    return status, next((style for style, names in _STYLES.items() if status in names), "dim")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class Screen:
    def __init__(self) -> None:
        self._console = Console(markup=False, highlight=False, emoji=False)

    def say(self, *pieces: Piece, multiline: bool = False, end: str = "\n") -> None:
        # Left unwrapped, so that a command stays one line when it is copied.
        self._console.print(_text(pieces, multiline), soft_wrap=True, end=end)

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[Piece]]) -> None:
        """Only the last column gives way when the terminal is narrow."""
        table = Table(box=None, header_style="dim", show_header=any(headers), pad_edge=False)
        for position, header in enumerate(headers, 1):
            table.add_column(header, overflow="fold", no_wrap=position < len(headers))
        for row in rows:
            table.add_row(*(_text([cell], multiline=False) for cell in row))
        self._console.print(table)

    def block(self, text: str, *, indent: str = "  ") -> None:
        """Each line is marked, so that none can pass for a line of ours."""
        for line in text.removesuffix("\n").split("\n"):
            self.say((f"{indent}│ ", "dim"), line, multiline=True)


def _text(pieces: Iterable[Piece], multiline: bool) -> Text:
    text = Text()
    for piece in pieces:
        words, style = (piece, "") if isinstance(piece, str) else piece
        text.append(printable(str(words), multiline=multiline), style)
    return text
