"""The shelves that a backup carries, sealed, in a table beside its log.

In a restored store each stays there until it is first needed. Nobody uses a shelf before it has
left the table, so unpacking it again after a kill can undo nothing.
"""

from collections.abc import Iterator
from math import ceil
from pathlib import Path

from melra.errors import MelraError
from melra.log import shelves
from melra.log.journal import Journal
from melra.log.sealing import Keys
from melra.log.sqlite.reads import Reads
from melra.log.store import Reader

_PART_BYTES = 1 << 20
_TABLE = """CREATE TABLE IF NOT EXISTS shelves (
    name TEXT NOT NULL, part INTEGER NOT NULL, sealed BLOB NOT NULL, PRIMARY KEY (name, part)
)"""


def names_in(reader: Reader) -> list[str]:
    """Every backup is an SQLite file."""
    if isinstance(reader, Reads) and reader.run("PRAGMA table_info(shelves)"):
        return [name for (name,) in reader.run("SELECT DISTINCT name FROM shelves")]
    return []


def pack(backup: Journal, home: Path) -> int:
    """Gives how many it then carries. Nobody else may use that home."""
    unpack_all(backup, home)
    names = shelves.names_in(home)
    with backup.write(synced=False) as writer:
        assert isinstance(writer, Reads)
        writer.run(_TABLE)
        for name in names:
            path = shelves.path_of(home, name)
            count = ceil(path.stat().st_size / _PART_BYTES)
            with path.open("rb") as file:
                for part in range(count):
                    sealed = backup.keys.seal(file.read(_PART_BYTES), name, part, ("shelf", count))
                    writer.run("INSERT INTO shelves VALUES (?, ?, ?)", name, part, sealed)
    return len(names)


def parts(keys: Keys, reader: Reader, name: str) -> Iterator[bytes]:
    assert isinstance(reader, Reads)
    ((count,),) = reader.run("SELECT count(*) FROM shelves WHERE name = ?", name)
    for part in range(count):
        found = reader.run("SELECT sealed FROM shelves WHERE name = ? AND part = ?", name, part)
        if not (plain := found and keys.unseal(found[0][0], name, part, ("shelf", count))):
            message = f"the backup's copy of the memories in {name} is damaged; restore another"
            raise MelraError("memory_damaged", message)
        yield plain


def unpack(journal: Journal, home: Path, name: str) -> None:
    """If the store carries it."""
    if name not in names_of(journal):
        return
    with shelves.held(home):
        if name not in names_of(journal):
            return
        with (
            shelves.translated(shelves.path_of(home, name)),
            shelves.arriving(home, name) as staged,
            staged.open("wb") as file,
            journal.read() as reader,
        ):
            file.writelines(parts(journal.keys, reader, name))
        with journal.write(synced=True) as writer:
            assert isinstance(writer, Reads)
            # Or a memory that is deleted later would linger in the free pages.
            writer.run("PRAGMA secure_delete = ON")
            writer.run("DELETE FROM shelves WHERE name = ?", name)
            writer.run("PRAGMA secure_delete = OFF")


def unpack_all(journal: Journal, home: Path) -> None:
    for name in names_of(journal):
        unpack(journal, home, name)


def names_of(journal: Journal) -> list[str]:
    with journal.read() as reader:
        return names_in(reader)
