"""A file as the body of a request."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from melra.core.values import Fault
from melra.effects.adapter import NoResult
from melra.errors import MelraError
from melra.workspace import Workspace

_PIECE_BYTES = 256 * 1024


class Upload:
    """It is read as it is sent, and from its start each time."""

    def __init__(self, path: str, file: BinaryIO) -> None:
        self._path, self._descriptor = path, file.fileno()
        self._version = self._now()
        self.size = self._version[0]

    def __iter__(self) -> Iterator[bytes]:
        for at in range(0, self.size, _PIECE_BYTES):
            piece = os.pread(self._descriptor, min(_PIECE_BYTES, self.size - at), at)
            # Before the piece goes, so that no server gets the whole of a mixture.
            if self._now() != self._version:
                message = f"{self._path} changed while it was being sent, so the rest was not"
                raise MelraError("file_changed", message)
            yield piece

    def _now(self) -> tuple[int, int]:
        found = os.fstat(self._descriptor)
        return found.st_size, found.st_mtime_ns


@contextmanager
def opened(path: str, workspace: Workspace) -> Iterator[Upload]:
    try:
        file = workspace.open(workspace.resolve(path))
    except MelraError as error:
        raise NoResult(Fault.of(error), no_effect=True) from None
    except OSError as error:
        code = "file_not_found" if isinstance(error, FileNotFoundError) else "file_error"
        fault = Fault(code, f"cannot read {path}, so nothing was sent: {error.strerror}")
        raise NoResult(fault, no_effect=True) from None
    with file:
        yield Upload(path, file)
