"""`counting HOME N` adds 1 to a counter N times, while another thread keeps reading the home."""

import sys
import threading
from contextlib import closing, suppress
from pathlib import Path

from melra.log.opening import Location, open_journal


def count(home, times):
    with closing(open_journal(Location(home))) as journal:
        journal._store._connection.wal_autocheckpoint(20)
        for _ in range(times):
            with journal.write(synced=False) as writer:
                ((seen,),) = writer.run("SELECT n FROM counter")
                writer.run("UPDATE counter SET n = ?", seen + 1)
            with journal.read() as reader:
                assert reader.run("SELECT n FROM counter")[0][0] > seen


def keep_opening(home):
    while True:
        for name in ("melra.sqlite", "melra.sqlite-shm"):
            with suppress(FileNotFoundError):
                (home / name).open("rb").close()


if __name__ == "__main__":
    threading.Thread(target=keep_opening, args=[Path(sys.argv[1])], daemon=True).start()
    count(Path(sys.argv[1]), int(sys.argv[2]))
