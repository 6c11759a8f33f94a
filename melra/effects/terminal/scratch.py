"""Keeping what a command was told to put in a folder that is private to its sandbox.

Such a folder is in memory, and vanishes with the command. If the request names a path in it, it is
among the task's artifacts instead. Whatever else is left there is the program's own, and goes.
"""

import os
import re
import shutil
from contextlib import suppress
from itertools import islice
from pathlib import Path

from melra.effects import artifacts
from melra.effects.sandbox.bounds import Bounds
from melra.effects.sandbox.bubblewrap import VANISHING
from melra.effects.terminal.model import TerminalOperation
from melra.evidence.lookup import Result
from melra.workspace import Workspace

_WORD = r"[\w./@+-]"
_MENTION = re.compile(rf"({'|'.join(map(str, VANISHING))})(/{_WORD}*|(?!{_WORD}))")
_FOR_TEMPORARY_FILES = ("TMPDIR", "TMP", "TEMP")
_MAX_WORDS_FOLLOWED = 1000


class Scratch:
    def __init__(self, operation: TerminalOperation, workspace: Workspace, task_id: str) -> None:
        self._operation, self._root = operation, workspace.root
        self._kept_in = artifacts.folder_of(workspace.home, task_id)

    def backing(self, bounds: Bounds) -> dict[Path, Path]:
        """The real folder that is to stand behind each private one."""
        shown = bounds.writable | bounds.readable
        in_sight = [path for path in bounds.needed | bounds.wanted if os.path.lexists(path)]
        return {
            folder: self._kept_in / folder.name
            for folder, name in self._named()
            if folder not in shown
            and not (name and any(path.is_relative_to(folder / name) for path in in_sight))
        }

    def settle(self) -> Result:
        """For the result of a command that has ended. It tidies up, unless there is any."""
        if not self._kept_in.exists():
            return {}
        if not any(self._holds(folder, name) for folder, name in self._named()):
            with suppress(RecursionError):
                shutil.rmtree(self._kept_in, ignore_errors=True)
            return {}
        refusal = (
            "it left a file in a temporary folder that only its sandbox had, and that is kept in "
            f"{self._kept_in}; have it write in the workspace, or to $TMPDIR if the file is not "
            'needed, add the folder to sandboxAllows.write in the policy, or set "sandbox": "off"'
        )
        return {"sandboxRefusal": refusal, "keptIn": str(self._kept_in)}

    def _named(self) -> set[tuple[Path, str]]:
        """Each folder with the start of a name in it, since the program may add to that."""
        operation, cwd = self._operation, self._root / (self._operation.cwd or ".")
        env = (
            each for name, each in (operation.env or {}).items() if name not in _FOR_TEMPORARY_FILES
        )
        told = "\n".join([*operation.args, *env, operation.input or ""])
        # A relative path or a symlink may lead there too.
        words = {
            word[0] for word in islice(re.finditer(f"{_WORD}{{1,255}}", told), _MAX_WORDS_FOLLOWED)
        }
        real = "\n".join(_followed(cwd / word) for word in words)
        mentions = {*_MENTION.findall(told), *_MENTION.findall(real)}
        return {(Path(folder), "".join(Path(f".{rest}").parts[:1])) for folder, rest in mentions}

    def _holds(self, folder: Path, name: str) -> bool:
        try:
            entries = list((self._kept_in / folder.name).iterdir())
            named = (entry for entry in entries if entry.name.startswith(name))
            return not all(_was_a_mount_point(entry, folder) for entry in named)
        except OSError as error:
            return not isinstance(error, FileNotFoundError)


def _followed(path: Path) -> str:
    try:
        return os.path.realpath(path)
    except OSError:  # A link that may not be read, as in /proc.
        return ""


def _was_a_mount_point(entry: Path, folder: Path) -> bool:
    if entry.is_symlink() or not os.path.lexists(folder / entry.name):
        return False
    return not (os.listdir(entry) if entry.is_dir() else entry.stat().st_size)
