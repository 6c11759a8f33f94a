"""Keeping a large batch small in memory: each task that has ended is held compressed."""

import zlib
from functools import lru_cache
from typing import Any, cast

from msgspec import msgpack
from msgspec.structs import replace

from melra.core.machines.task import UNSUCCESSFUL, TaskStatus
from melra.core.plan import ForEach
from melra.core.state import Node
from melra.core.task import Task

MIN_ITEMS = 2000
# A larger result is left in the log when a long stream is loaded.
_MAX_RESULT_BYTES = 64 << 10
_WINDOW_BITS = 13
_decode = msgpack.Decoder(Task).decode


class PackedTask:
    """It reads as a `Task` does. What a scan of all tasks looks at needs no unpacking."""

    __slots__ = ("_data", "_sample", "id", "place", "status")

    def __init__(self, task: Task, data: bytes, sample: bytes) -> None:
        self.id, self.place, self.status, self._sample = task.id, task.place, task.status, sample
        packer = zlib.compressobj(1, zlib.DEFLATED, -_WINDOW_BITS, 4, zdict=sample)
        self._data = packer.compress(data) + packer.flush()

    def unpacked(self) -> Task:
        return _unpacked(self._data, self._sample)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unpacked(), name)

    def __eq__(self, other: object) -> bool:
        return self.unpacked() == unpacked(cast(Task, other))


def packed(node: Node, task: Task) -> Task:
    """Tasks of one node are much alike, so each is stored as it differs from the first."""
    if not (isinstance(node.plan, ForEach) and len(node.plan.items) >= MIN_ITEMS):
        return task
    has_ended = task.status is TaskStatus.VERIFIED_SUCCESS or task.status in UNSUCCESSFUL
    result = task.stored_result or b""
    if not (has_ended and isinstance(result, bytes) and len(result) <= _MAX_RESULT_BYTES):
        return task
    data = msgpack.encode(task)
    node.sample = node.sample or data[: 1 << _WINDOW_BITS]
    return cast(Task, PackedTask(task, data, node.sample))


def unpacked(task: Task) -> Task:
    """One that may be changed."""
    return replace(task.unpacked()) if isinstance(task, PackedTask) else task


@lru_cache(maxsize=64)
def _unpacked(data: bytes, sample: bytes) -> Task:
    return _decode(zlib.decompressobj(-_WINDOW_BITS, zdict=sample).decompress(data))
