"""Stands between the engine and the disk: an APSW VFS for the log, and `disk.sync` for the rest."""

import errno
import os
import threading
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import apsw

from crash_tests.power.medium import Write
from melra.effects.file.changes import Change
from melra.log.sqlite.store import SqliteStore


@dataclass
class Defect:
    """Fails the write, sync or truncation with that number, and if lasting, all that follow."""

    number: int
    is_full: bool
    is_lasting: bool
    struck: str | None = None
    struck_an_effect: bool = False
    is_mended: bool = False

    def __str__(self):
        error = "a full disk" if self.is_full else "an I/O error"
        return f"{error} {'from' if self.is_lasting else 'at'} access {self.number}"

    def strikes(self, number):
        due = number >= self.number if self.is_lasting else number == self.number
        return due and not self.is_mended


class Device:
    """Calls `on_moment(label)` around each sync, and `on_access()` before it changes anything."""

    def __init__(self, mirror, on_moment, on_access, defect=None):
        self.lock = threading.RLock()
        self.accesses = 0
        self._mirror = mirror
        self._on_moment = on_moment
        self._on_access = on_access
        self._defect = defect

    @contextmanager
    def installed(self, checkpoint_pages):
        def checkpoint_sooner(connection):
            connection.wal_autocheckpoint(checkpoint_pages)

        def close_quietly(store, close=SqliteStore.close):
            # SQLite ignores a failed checkpoint at closing. APSW raises it only from a Python VFS.
            with suppress(apsw.FullError, apsw.IOError):
                close(store)

        with ExitStack() as stack:
            real = apsw.vfs_names()[0]
            stack.callback(apsw.set_default_vfs, real)
            stack.callback(_Vfs(self, real).unregister)
            apsw.connection_hooks.append(checkpoint_sooner)
            stack.callback(apsw.connection_hooks.remove, checkpoint_sooner)
            stack.enter_context(patch("melra.disk.sync", self._sync_descriptor))
            stack.enter_context(patch.object(Change, "identity", self._identity_of))
            stack.enter_context(patch.object(SqliteStore, "close", close_quietly))
            yield

    def inode_of(self, path):
        with self.lock:
            self._mirror.look()
            return self._mirror.inode_of(path)

    def write(self, file, write, perform):
        with self.lock:
            fails = self._fails(f"a write of {file.name}")
            if fails and write.data:
                write = Write(write.offset, write.data[: len(write.data) // 2])
            if write.data or not fails:
                perform(write)
                self._mirror.medium.write(file.inode, write)
            if fails:
                raise self._sqlite_error()

    def sync(self, file, *inodes):
        if not self._sync(file.name, inodes):
            raise self._sqlite_error()

    def _sync_descriptor(self, descriptor):
        found = os.fstat(descriptor)
        if any(os.path.samestat(found, above.stat()) for above in self._mirror.root.parents):
            return
        with self.lock:
            inode = self.inode_of(descriptor)
            path = self._mirror.path_of(inode)
            if not self._sync(path.name, [inode]):
                self._defect.struck_an_effect |= not {"work", "attempts"}.isdisjoint(path.parts)
                number = errno.ENOSPC if self._defect.is_full else errno.EIO
                raise OSError(number, os.strerror(number))

    def _sync(self, name, inodes):
        # Only the medium is synced, since the real files never meet a real cut.
        with self.lock:
            if self._fails(f"a sync of {name}"):
                return False
            self._mirror.look()
            self._on_moment(f"before a sync of {name}")
            for inode in inodes:
                self._mirror.medium.sync(inode)
            self._on_moment(f"after a sync of {name}")
            return True

    def _identity_of(self, path):
        with self.lock:
            return self._mirror.identity_of(path)

    def _fails(self, access):
        self._on_access()
        self.accesses += 1
        if self._defect is None or not self._defect.strikes(self.accesses):
            return False
        self._defect.struck = self._defect.struck or access
        return True

    def _sqlite_error(self):
        return apsw.FullError("disk is full") if self._defect.is_full else apsw.IOError("I/O error")


class _Vfs(apsw.VFS):
    def __init__(self, device, real):
        super().__init__("power", real, makedefault=True)
        self._device = device
        self._real = real

    def xOpen(self, name, flags):
        if flags[0] & apsw.SQLITE_OPEN_READONLY:
            return apsw.VFSFile(self._real, name, flags)
        return _File(self._device, self._real, name, flags)


class _File(apsw.VFSFile):
    def __init__(self, device, real, name, flags):
        is_wal = flags[0] & apsw.SQLITE_OPEN_WAL
        super().__init__(real, name, flags)
        path = Path(name if isinstance(name, str) else name.filename())
        self.name, self.inode = path.name, device.inode_of(path)
        self._device = device
        # SQLite's own VFS syncs the directory along with the first sync of a WAL that it opens.
        self._directory = [device.inode_of(path.parent)] if is_wal else []

    def xWrite(self, data, offset):
        self._device.write(self, Write(offset, bytes(data)), self._perform)

    def xTruncate(self, size):
        self._device.write(self, Write(size, None), self._perform)

    def xSync(self, flags):
        self._device.sync(self, self.inode, *self._directory)
        self._directory = []

    def _perform(self, write):
        if write.data is None:
            super().xTruncate(write.offset)
        else:
            super().xWrite(write.data, write.offset)
