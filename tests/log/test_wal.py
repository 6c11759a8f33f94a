"""The WAL does not keep the size that it once needed."""

from melra.log.store import EventRow
from tests.log.stored import opened
from tests.support.documents import info

MB = 1 << 20


def test_it_shrinks_again_after_a_long_reader_has_gone(machine, monkeypatch):
    monkeypatch.setattr("melra.log.sqlite.store._WAL_BYTES_KEPT", MB)
    machine.task(info())
    wal = machine.home / "melra.sqlite-wal"

    def append(sequences, size):
        for sequence in sequences:
            with journal.write(synced=False) as writer:
                writer.append([EventRow("filler", sequence, "", None, 0, bytes(size), b"")])

    with opened(machine) as journal, opened(machine) as other:
        with other.read() as reader:
            reader.position()
            append(range(1, 9), MB)
            assert wal.stat().st_size > 8 * MB

        append(range(9, 12), 1)

        assert wal.stat().st_size <= MB
