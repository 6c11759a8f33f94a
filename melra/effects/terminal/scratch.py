"""Keeping what a command leaves in a folder that is private to its sandbox.

Such a folder would vanish with the command, so one among the task's artifacts stands behind it.
All that is left in /tmp is kept. The other is TMPDIR, which is kept only for a file that the
request named. Such a file was wanted where it never arrived, so it also fails the task.
"""

import os
import re
import shutil
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path

from melra.effects import artifacts
from melra.effects.sandbox.bounds import Bounds
from melra.effects.sandbox.bubblewrap import TEMPORARY, VANISHING
from melra.effects.terminal.model import TerminalOperation
from melra.evidence.lookup import Result
from melra.workspace import Workspace

_WORD = r"[\w./@+-]"
_FOLDER = f"({'|'.join(map(str, VANISHING))})"
_MENTION = re.compile(rf"{_FOLDER}(/{_WORD}*|(?!{_WORD}))")
_GIVEN_ALONE = re.compile(rf"^\S*{_FOLDER}$", re.MULTILINE)
_FOR_TEMPORARY_FILES = ("TMPDIR", "TMP", "TEMP")
_MAX_WORDS_FOLLOWED = 1000
_MISPLACED = "it left a file in a temporary folder that only its sandbox had"


def has_misplaced_a_file(result: Result) -> bool:
    return str(result.get("sandboxRefusal")).startswith(_MISPLACED)


class Scratch:
    def __init__(self, operation: TerminalOperation, workspace: Workspace, task_id: str) -> None:
        self._operation, self._root = operation, workspace.root
        self._kept_in = artifacts.folder_of(workspace.home, task_id)

    def back(self, bounds: Bounds) -> Bounds:
        """Makes a real folder to stand behind each private one."""
        folders = (set(VANISHING) - {Path(TEMPORARY)}) | {folder for folder, _ in self._mentions}
        shown = bounds.writable | bounds.readable
        backing = {folder: self._kept_in / folder.name for folder in folders - shown}
        for real in backing.values():
            for each in (self._kept_in.parent, self._kept_in, real):
                each.mkdir(mode=0o700, exist_ok=True)
        return replace(bounds, backing=backing)

    def settle(self) -> Result:
        """For the result of a command that has ended. It removes what is not to be kept."""
        if not self._kept_in.exists():
            return {}
        is_misplaced = False
        for folder in VANISHING:
            real = self._kept_in / folder.name
            left = _left_in(real, folder)
            is_named = any(self._names(folder, each.name) and _has_a_file(each) for each in left)
            is_misplaced |= is_named
            if not left or (folder == Path(TEMPORARY) and not is_named):
                with suppress(RecursionError):
                    shutil.rmtree(real, ignore_errors=True)
        if not any((self._kept_in / folder.name).exists() for folder in VANISHING):
            with suppress(OSError):  # It may hold a spool.
                self._kept_in.rmdir()
            return {}
        refusal = (
            f"{_MISPLACED}, and that is kept in {self._kept_in}; have it write in the workspace, "
            "or to $TMPDIR if the file is not needed, add the folder to sandboxAllows.write in the "
            'policy, or set "sandbox": "off"'
        )
        return {"keptIn": str(self._kept_in)} | (
            {"sandboxRefusal": refusal} if is_misplaced else {}
        )

    def _names(self, folder: Path, name: str) -> bool:
        """The program may add to a name. A folder that is only spoken of needs the name too."""
        return any(
            name.startswith("".join(Path(f".{rest}").parts[:1])) if rest else name in self._words
            for mentioned, rest in self._mentions
            if mentioned == folder
        )

    @cached_property
    def _told(self) -> str:
        operation = self._operation
        env = (
            each for name, each in (operation.env or {}).items() if name not in _FOR_TEMPORARY_FILES
        )
        return "\n".join([*operation.args, *env, operation.input or ""])

    @cached_property
    def _words(self) -> set[str]:
        found = re.finditer(f"{_WORD}{{1,255}}", self._told)
        return {word[0] for word in islice(found, _MAX_WORDS_FOLLOWED)}

    @cached_property
    def _mentions(self) -> set[tuple[Path, str]]:
        """Each folder with the rest of a path in it, which is `/` for anything there."""
        # A relative path or a symlink may lead there too.
        cwd = self._root / (self._operation.cwd or ".")
        real = {word: _followed(cwd / word) for word in self._words}
        elsewhere = (
            path
            for word, path in real.items()
            if path != word and not Path(path).is_relative_to(self._root)
        )
        text = _GIVEN_ALONE.sub(r"\g<0>/", "\n".join([self._told, *elsewhere]))
        return {(Path(folder), rest) for folder, rest in _MENTION.findall(text)}


def _followed(path: Path) -> str:
    try:
        return os.path.realpath(path)
    except OSError:  # A link that may not be read, as in /proc.
        return ""


def _left_in(real: Path, folder: Path) -> list[Path]:
    try:
        real.chmod(0o700)  # The command may have closed it.
        return [each for each in real.iterdir() if not _was_a_mount_point(each, folder / each.name)]
    except FileNotFoundError:
        return []


def _was_a_mount_point(entry: Path, outside: Path) -> bool:
    """Or on the way to one."""
    try:
        if entry.is_symlink() or not os.path.lexists(outside):
            return False
        if entry.is_dir():
            return all(_was_a_mount_point(each, outside / each.name) for each in entry.iterdir())
        return not entry.stat().st_size
    except (OSError, RecursionError):
        return False


def _has_a_file(entry: Path) -> bool:
    try:
        return entry.is_symlink() or not entry.is_dir() or any(map(_has_a_file, entry.iterdir()))
    except (OSError, RecursionError):
        return True
