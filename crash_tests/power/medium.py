"""What a disk holds, what it has only been told, and what a power cut leaves of that.

It keeps the promises of POSIX and of SQLite's "powersafe overwrite", and no more:

- Syncing a file keeps its content, and not its name. Syncing a directory keeps its names.
- An unsynced write may be lost, land out of order, or be torn between or within sectors. It never
  harms bytes outside its own range.
- An unsynced change of name lands whole or not at all, and in order with others to that name.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

ROOT = 0
SECTOR_BYTES = 512


class Slot(NamedTuple):
    directory: int
    name: str


class Write(NamedTuple):
    offset: int
    data: bytes | None  # None truncates at the offset


class File(NamedTuple):
    synced: bytes = b""
    unsynced: tuple[Write, ...] = ()

    def after(self, writes):
        content = bytearray(self.synced)
        for offset, data in writes:
            content.extend(bytes(max(0, offset - len(content))))
            if data is None:
                del content[offset:]
            else:
                content[offset : offset + len(data)] = data
        return bytes(content)


@dataclass
class Medium:
    """Inodes are numbers, and one that is not in `files` is a directory.

    A change of name is a dict that gives each of its slots an inode, or None.
    """

    files: dict[int, File] = field(default_factory=dict)
    names: dict[Slot, int] = field(default_factory=dict)
    synced_changes: tuple[dict, ...] = ()  # all that led to `names`
    unsynced_changes: tuple[dict, ...] = ()
    last_inode: int = ROOT

    def copy(self):
        return Medium(**vars(self) | {"files": dict(self.files), "names": dict(self.names)})

    def create(self, is_directory):
        self.last_inode += 1
        if not is_directory:
            self.files[self.last_inode] = File()
        return self.last_inode

    def write(self, inode, *writes):
        file = self.files[inode]
        self.files[inode] = File(file.synced, file.unsynced + writes)

    def sync(self, inode):
        if (file := self.files.get(inode)) is not None:
            self.files[inode] = File(file.after(file.unsynced))
            return
        kept, left, needed = [], [], set()
        for change in reversed(self.unsynced_changes):
            if any(slot.directory == inode or slot in needed for slot in change):
                kept.insert(0, change)
                needed.update(change)
            else:
                left.insert(0, change)
        self._keep(kept, left)

    def after_cut(self, surviving_writes, surviving_changes):
        """Each function is given what is unsynced, and says what of it reached the disk."""
        left = self.copy()
        left._keep(surviving_changes(self.unsynced_changes), ())
        named = set(left.names.values())
        left.files = {
            inode: File(file.after(surviving_writes(file.unsynced)))
            for inode, file in self.files.items()
            if inode in named
        }
        return left

    def _keep(self, changes, unsynced):
        for change in changes:
            self.names.update(change)
        self.names = {slot: inode for slot, inode in self.names.items() if inode is not None}
        self.synced_changes += tuple(changes)
        self.unsynced_changes = tuple(unsynced)


def everything(unsynced):
    return unsynced


def nothing(unsynced):
    return ()


class Chance:
    """Decides what survives, from a seed. Each file has a fate of its own."""

    def __init__(self, random):
        self._random = random

    def writes(self, writes):
        fates = (nothing, everything, self._stopped_midway, self._one_spoiled, self._scattered)
        return self._random.choice(fates)(writes) if writes else ()

    def changes(self, changes):
        odds, kept, lost = self._random.choice((0, 0.5, 0.8, 1)), [], set()
        for change in changes:
            if lost.isdisjoint(change) and self._random.random() < odds:
                kept.append(change)
            else:
                lost.update(change)
        return kept

    def _stopped_midway(self, writes):
        at = self._random.randrange(len(writes))
        return [*writes[:at], *self._torn(writes[at])]

    def _one_spoiled(self, writes):
        at = self._random.randrange(len(writes))
        return [*writes[:at], *self._torn(writes[at]), *writes[at + 1 :]]

    def _scattered(self, writes):
        odds = self._random.choice((0.5, 0.9, 1))
        kept = [write for write in writes if self._random.random() < odds]
        self._random.shuffle(kept)
        return kept

    def _torn(self, write):
        """Each of its sectors is written, skipped, written in part, or left as noise."""
        if not write.data:
            return []
        pieces = []
        for offset, data in _sectors(write):
            part, noise = data[: self._random.randrange(len(data))], self._random.randbytes
            if landed := self._random.choice((data, data, b"", part, noise(len(data)))):
                pieces.append(Write(offset, landed))
        return pieces


def _sectors(write):
    offset, data = write
    while data:
        size = SECTOR_BYTES - offset % SECTOR_BYTES
        yield offset, data[:size]
        offset, data = offset + size, data[size:]
