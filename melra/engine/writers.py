"""Which of the changes that a run has yet to make may make or alter a table."""

import os
import re
from typing import Any

from melra.effects.file.table_model import Table

_VARIES = re.compile(r"[*?[]|\$\{\{")


class Writers:
    def __init__(self, workspace: str) -> None:
        self._workspace = workspace
        self._stems: list[tuple[str, str]] = []  # a node, and how the paths that it changes begin

    def add(self, node_id: str, operation: dict[str, Any]) -> None:
        """`operation` is as it is written, and may hold expressions."""
        match operation["kind"]:
            case "http":
                paths = []
            case "file":
                paths = [operation[key] for key in ("path", "destination") if operation.get(key)]
            case _:  # A program may write anywhere.
                paths = ["."]
        self._stems += [(node_id, self._stem(path)) for path in paths]

    def last_of(self, table: Table) -> str | None:
        own = self._stem(table.path)
        near = (node for node, its in reversed(self._stems) if own[: len(its)] == its[: len(own)])
        return next(near, None)

    def _stem(self, path: str) -> str:
        """As far as it is fixed. A whole path stands for a folder too."""
        fixed, *varying = _VARIES.split(path, maxsplit=1)
        folder, start = os.path.split(fixed) if varying else (fixed, "")
        return os.path.join(os.path.normpath(os.path.join(self._workspace, folder)), start)
