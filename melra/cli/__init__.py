"""The `melra` command: arguments in, documents out. No rules live here."""

from melra.cli.entry import main

__all__ = ["main"]
