"""The ring through which a running command's output is seen."""

import os

import pytest

from melra.effects.terminal.spool import HALF_BYTES, STDERR, STDOUT, Reader, Writer

KEY = bytes(32)


@pytest.fixture
def file(tmp_path):
    with open(tmp_path / "spool", "w+b", buffering=0) as opened:
        yield opened


def write(writer, *pieces):
    for piece in pieces:
        writer.add(*piece)
    writer.flush()


def test_a_reader_gets_each_piece_once_and_in_order(file):
    writer, reader = Writer(file.fileno(), KEY), Reader(file.fileno(), KEY)
    write(writer, (STDOUT, b"one "), (STDOUT, b"two"), (STDERR, b"three"))
    assert reader.read() == [(0, STDOUT, b"one two"), (0, STDERR, b"three")]
    assert reader.read() == []
    write(writer, (STDOUT, b"four"))
    assert reader.read(most_bytes=3) == [(1, STDOUT, b"our")]


def test_it_is_sealed_and_a_frame_counts_only_when_whole(file):
    write(Writer(file.fileno(), KEY), (STDOUT, b"plain words"))
    stored, reader = file.read(), Reader(file.fileno(), KEY)
    assert b"plain" not in stored
    assert Reader(file.fileno(), b"another key").read() == []
    file.truncate(len(stored) - 1)
    assert reader.read() == []
    os.pwrite(file.fileno(), stored, 0)
    assert reader.read() == [(0, STDOUT, b"plain words")]


def test_it_is_bounded_and_only_a_reader_that_lags_loses_anything(file):
    writer = Writer(file.fileno(), KEY)
    quick, slow = Reader(file.fileno(), KEY), Reader(file.fileno(), KEY)
    blocks = [bytes([number]) * 1_500_000 for number in range(7)]
    for block in blocks:
        write(writer, (STDOUT, block))
        assert quick.read() == [(0, STDOUT, block)]
    assert os.fstat(file.fileno()).st_size <= 2 * HALF_BYTES
    kept = [(lost, data[0]) for lost, _, data in slow.read()]
    assert kept == [(6_000_000, 4), (0, 5), (0, 6)]


def test_of_a_burst_the_end_is_kept_and_the_rest_is_counted(file):
    write(Writer(file.fileno(), KEY), (STDERR, b"a" * 9), (STDOUT, b"b" * 3_000_000 + b"end"))
    ((lost, stream, data),) = Reader(file.fileno(), KEY).read()
    assert (lost + len(data), stream, data[-4:]) == (3_000_012, STDOUT, b"bend")
    assert len(data) <= 2_000_000
