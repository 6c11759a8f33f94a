"""Syncing a directory once for all the changes that are made in it together."""

import os
import threading
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from melra import disk
from melra.effects.company import COMPANY


@dataclass
class _Round:
    """Those who asked before its sync began."""

    is_done: bool = False
    error: OSError | None = None


@dataclass
class _Directory:
    lock: threading.Lock = field(default_factory=threading.Lock)
    next_round: _Round = field(default_factory=_Round)


_directories: WeakValueDictionary[tuple[int, int, int], _Directory] = WeakValueDictionary()


def sync_directory(descriptor: int) -> None:
    """Returns once a sync that began after this call has ended, whichever thread made it."""
    found = os.fstat(descriptor)
    directory = _directories.setdefault((os.getpid(), found.st_dev, found.st_ino), _Directory())
    ours = directory.next_round
    COMPANY.wait_for_the_rest()
    with directory.lock:
        if not ours.is_done:
            directory.next_round = _Round()
            try:
                disk.sync(descriptor)
            except OSError as error:
                ours.error = error  # A second sync could succeed with the change still lost.
            ours.is_done = True
    if ours.error:
        raise OSError(*ours.error.args)
