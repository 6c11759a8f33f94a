"""Creating the store in a home, under another name, so that nobody ever opens half of one."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from melra import disk
from melra.errors import StoreError
from melra.log.sqlite.store import SqliteStore
from melra.log.store import Writer

_WAIT_SECONDS = 30


def create(path: Path, begin: Callable[[Writer], None]) -> None:
    """Unless somebody else is first. `begin` is called under the creation lock."""
    lock = disk.FileLock.acquire(path.with_name("create.lock"), _WAIT_SECONDS)
    if lock is None:
        raise StoreError("store_busy", f"another process is stuck creating {path}; end it")
    try:
        if path.exists():
            return
        if (orphan := Path(f"{path}-wal")).exists():
            raise StoreError(
                "store_incomplete",
                f"{orphan} belongs to a store that is gone. Put {path.name} back, or delete "
                "that file to start afresh",
            )
        staged = Path(f"{path}.new")
        for leftover in path.parent.glob(f"{staged.name}*"):
            leftover.unlink()
        staged.touch(mode=0o600)
        with closing(SqliteStore.blank(staged)) as store:
            begin(store.begin_writing(synced=False))
            store.commit()
            store.switch_to_wal()
        disk.publish(staged, path)
    finally:
        lock.remove()
