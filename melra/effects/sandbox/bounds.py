"""What one command may reach, whichever sandbox holds it to that."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

INTERPRETER = Path(os.path.realpath(sys.executable))
INIT = Path(__file__).resolve().with_name("init.py")
PACKAGE = INIT.parents[2]


@dataclass(frozen=True)
class Bounds:
    """Paths are real. Anything else may be read, and not written. The deepest path decides."""

    writable: frozenset[Path] = frozenset()
    readable: frozenset[Path] = frozenset()  # even inside what is hidden, or writable
    hidden: frozenset[Path] = frozenset()
    # Not to be lost under a private folder. Only the second are the requester's to choose.
    needed: frozenset[Path] = frozenset()
    wanted: frozenset[Path] = frozenset()
    named: frozenset[Path] = frozenset()  # in its arguments
    network: bool = False
    backing: Mapping[Path, Path] = field(default_factory=dict)  # behind a private folder, on disk

    def held_in_place(self) -> set[Path]:
        """Renaming one of these would carry something protected out from under its rule."""
        above = {parent for path in self.hidden | self.readable for parent in path.parents}
        return {path for path in above if self.may_write(path)} - self.writable

    def may_write(self, path: Path) -> bool:
        return self._deciding(path) in self.writable

    def hides(self, path: Path) -> bool:
        return self._deciding(path) in self.hidden

    def _deciding(self, path: Path) -> Path | None:
        ruled = self.writable | self.readable | self.hidden
        return next((each for each in (path, *path.parents) if each in ruled), None)
