"""A disk whose syncs are slow. It is a VFS in Python, so SQLite's other calls cost more too."""

import time

import apsw


class SlowDisk(apsw.VFS):
    """The default for every connection that is opened while it lives."""

    def __init__(self, delay_seconds):
        self.delay_seconds = delay_seconds
        self.syncs = 0
        self.real = apsw.vfs_names()[0]
        super().__init__("slow", self.real, makedefault=True)

    def xOpen(self, name, flags):
        return _SlowFile(self, name, flags)


class _SlowFile(apsw.VFSFile):
    def __init__(self, disk, name, flags):
        self._disk = disk
        super().__init__(disk.real, name, flags)

    def xSync(self, flags):
        self._disk.syncs += 1
        time.sleep(self._disk.delay_seconds)
        super().xSync(flags)
