"""Where an attempt's spool lies, who is told of it, and what is left of it in the end.

It lies among its task's artifacts, so it is pruned with them. It is locked for as long as its
command runs. Once the log has the output it is removed, and leaves only the order in which stdout
and stderr were mixed, if they were, since a result has each of them whole.
"""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import groupby
from pathlib import Path

from msgspec import msgpack

from melra.effects import artifacts
from melra.effects.terminal.spool import STDERR, STDOUT, Piece, Reader, Writer
from melra.log.sealing import Keys


class Tail(Reader):
    """It can be read to its end, even if the spool is removed meanwhile."""

    @property
    def is_being_written(self) -> bool:
        try:
            fcntl.flock(self.descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        fcntl.flock(self.descriptor, fcntl.LOCK_UN)
        return False

    def close(self) -> None:
        os.close(self.descriptor)


class Spool:
    """Output is worth no task's failure, so none of this raises if the disk refuses."""

    def __init__(self, home: Path, keys: Keys, task_id: str, number: int) -> None:
        self.task_id, self.number, self._home = task_id, number, home
        self._path = artifacts.folder_of(home, task_id) / f"output.{number}"
        self._order_path = self._path.with_name(f"order.{number}")
        self._key = keys.digest("command's output", task_id, number)

    @contextmanager
    def writing(self) -> Iterator[Writer | None]:
        if (writer := self._create(self._path)) is None:
            yield None
            return
        try:
            self.announce()
            yield writer
        finally:
            is_empty = not os.fstat(writer.descriptor).st_size
            os.close(writer.descriptor)
            if is_empty:
                self.remove()

    def announce(self) -> None:
        for watcher in tuple(_watchers):
            watcher(self)

    def tail(self) -> Tail | None:
        return self._open(self._path)

    def keep_order(self) -> None:
        if (order := self._order_in_spool()) and (writer := self._create(self._order_path)):
            writer.add(STDOUT, msgpack.encode(order))
            writer.flush()
            os.close(writer.descriptor)

    def in_order(self, stdout: str, stderr: str) -> Iterator[Piece]:
        """A result's texts, mixed as they were printed if that is known."""
        left = {STDOUT: memoryview(stdout.encode()), STDERR: memoryview(stderr.encode())}
        order = (self._order_kept() or self._order_in_spool()) if stdout and stderr else []
        for stream, size in (*order, *((stream, len(data)) for stream, data in left.items())):
            yield 0, stream, bytes(left[stream][:size])
            left[stream] = left[stream][size:]

    def remove(self) -> None:
        with suppress(OSError):
            self._path.unlink()
            self._path.parent.rmdir()

    def _order_in_spool(self) -> list[tuple[int, int]]:
        """Each stream in turn, with its number of bytes. Nothing if stdout came first, whole."""
        pieces = self._read(self._path)
        runs = groupby(pieces, key=lambda piece: piece[1])
        order = [(stream, sum(len(data) for _, _, data in run)) for stream, run in runs]
        is_mixed = any(stream == STDOUT for stream, _ in order[1:])
        return order if is_mixed and not any(lost for lost, _, _ in pieces) else []

    def _order_kept(self) -> list[tuple[int, int]]:
        match self._read(self._order_path):
            case [(0, _, data)]:
                return msgpack.decode(data, type=list[tuple[int, int]])
        return []

    def _read(self, path: Path) -> list[Piece]:
        if tail := self._open(path):
            with suppress(OSError), closing(tail):
                return tail.read()
        return []

    def _open(self, path: Path) -> Tail | None:
        try:
            return Tail(os.open(path, os.O_RDONLY), self._key)
        except OSError:
            return None

    def _create(self, path: Path) -> Writer | None:
        try:
            artifacts.make_folder(self._home, self.task_id)
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        except OSError:
            return None
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)  # A reader holds it only for an instant.
        return Writer(descriptor, self._key)


_watchers: list[Callable[[Spool], None]] = []


@contextmanager
def watching(watcher: Callable[[Spool], None]) -> Iterator[None]:
    """It is told, on the task's thread, of each command that this process starts or waits for."""
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)
