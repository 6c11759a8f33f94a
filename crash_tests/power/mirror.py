"""A real directory, and the medium that shows which parts of it would outlast a power cut."""

import os
import shutil
from collections import defaultdict
from contextlib import suppress
from pathlib import PurePath
from zlib import crc32

from crash_tests.power.medium import ROOT, Slot, Write
from melra.log.opening import DATABASE_FILE


class Mirror:
    """SQLite's writes are reported by the VFS. All else is noticed by `look`."""

    def __init__(self, root, medium):
        """Replaces `root` with a medium that has nothing unsynced."""
        self.root = root
        self.medium = medium.copy()
        self._inodes = {}  # the medium's number for each real one
        # Held open, so that no real number is used twice.
        self._descriptors = {}
        self._seen_content = {}
        self._seen_names = {}
        shutil.rmtree(root, ignore_errors=True)
        self._lay_out(root, ROOT)

    def close(self):
        for descriptor in self._descriptors.values():
            os.close(descriptor)

    def inode_of(self, path_or_descriptor):
        return self._inodes[os.stat(path_or_descriptor).st_ino]

    def path_of(self, inode):
        """Relative to the root, as of the last look."""
        slot = next((slot for slot, named in self._seen_names.items() if named == inode), None)
        return self.path_of(slot.directory) / slot.name if slot else PurePath()

    def identity_of(self, path):
        """An inode number and a change stamp that, unlike the real ones, outlast laying out."""
        self.look()
        if not path.exists():
            return None
        content = repr(sorted(os.listdir(path))).encode() if path.is_dir() else path.read_bytes()
        return [self.inode_of(path), crc32(bytes(path) + content)]

    def look(self):
        names = self._steady_names()
        changes = defaultdict(dict)
        # Both ends of a rename concern one inode, and so make one change.
        for slot in self._seen_names | names:
            before, now = self._seen_names.get(slot), names.get(slot)
            if before != now:
                changes[now or before][slot] = now
        self.medium.unsynced_changes += tuple(changes.values())
        self._seen_names = names

        for slot, inode in names.items():
            if inode in self.medium.files and not slot.name.startswith(DATABASE_FILE):
                descriptor = self._descriptors[inode]
                content = os.pread(descriptor, os.fstat(descriptor).st_size, 0)
                self._note_content(inode, content)

    def _note_content(self, inode, content):
        before = self._seen_content.get(inode, b"")
        if before and content != before:
            self.medium.write(inode, Write(0, None))
        if content and content != before:
            self.medium.write(inode, Write(0, content))
        self._seen_content[inode] = content

    def _steady_names(self):
        """Another thread may be renaming, so it lists until two lists agree."""
        last = self._seen_names
        while True:
            with suppress(FileNotFoundError):
                if (names := dict(self._list(self.root, ROOT))) == last:
                    return names
                last = names

    def _list(self, path, directory):
        for entry in list(os.scandir(path)):
            # SQLite never syncs its index of the WAL, and builds it anew after a cut.
            if entry.name.endswith("-shm"):
                continue
            inode = self._inodes.get(entry.stat().st_ino)
            if inode is None:
                inode = self._hold(entry.path, self.medium.create(entry.is_dir()))
            yield Slot(directory, entry.name), inode
            if entry.is_dir():
                yield from self._list(entry.path, inode)

    def _lay_out(self, path, inode):
        if (file := self.medium.files.get(inode)) is not None:
            path.write_bytes(file.synced)
            self._seen_content[inode] = file.synced
        else:
            path.mkdir(mode=0o700)
            for slot, child in self.medium.names.items():
                if slot.directory == inode:
                    self._lay_out(path / slot.name, child)
                    self._seen_names[slot] = child
        self._hold(path, inode)

    def _hold(self, path, inode):
        self._descriptors[inode] = descriptor = os.open(path, os.O_RDONLY)
        return self._inodes.setdefault(os.fstat(descriptor).st_ino, inode)
