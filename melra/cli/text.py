"""Keeping users' text from being taken for terminal controls."""


def printable(text: str, *, multiline: bool = False) -> str:
    """Spells out escapes, direction overrides and anything else that cannot be seen."""
    if text.isprintable():
        return text
    kept = "\n\t" if multiline else ""
    return "".join(c if c.isprintable() or c in kept else repr(c)[1:-1] for c in text)
