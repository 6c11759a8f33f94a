"""A cursor over rows that come into sight out of the order of their positions."""

from random import Random

import pytest

from melra.errors import StoreError
from melra.log.cursor import Cursor
from melra.log.store import EVERY_ROW, ROW_SPAN, Change

STREAMS = "abcde"


def in_order(changes):
    return sorted(changes, key=lambda each: each.position)


class Server:
    """Numbers transactions and rows as PostgreSQL does, and is its own reader."""

    def __init__(self):
        self.visible, self.open, self.next_number, self._last_position = [], {}, 1, 0
        self.life = object()

    def begin(self, stream=None):
        """One with no stream is another program's."""
        self.open[self.next_number] = (stream, [])
        self.next_number += 1

    def insert(self, number):
        stream, rows = self.open[number]
        self._last_position += ROW_SPAN
        earlier = sum(each.stream == stream for each in (*self.visible, *rows))
        rows.append(Change(self._last_position, stream, earlier + 1))

    def end(self, number, commits=True):
        _, rows = self.open.pop(number)
        self.visible = in_order(self.visible + rows) if commits else self.visible

    def act(self, random):
        busy = {stream for stream, _ in self.open.values()}
        writers = [number for number, (stream, _) in self.open.items() if stream]
        if (stream := random.choice(STREAMS)) not in busy and random.random() < 0.5:
            self.begin(stream)
        elif writers and random.random() < 0.6:
            self.insert(random.choice(writers))
        elif writers:
            self.end(random.choice(writers), commits=random.random() < 0.8)

    def open_transactions(self):
        return range(min(self.open, default=self.next_number), self.next_number)

    def session(self):
        return self.life

    def crash(self, rows_lost):
        del self.visible[-rows_lost:]
        self.open, self.life, self._last_position = {}, object(), self.position()

    def commit(self, stream):
        self.begin(stream)
        self.insert(number := self.next_number - 1)
        self.end(number)

    def position(self, rows_back=0):
        return self.visible[-1 - rows_back].position if rows_back < len(self.visible) else 0

    def changes(self, spans, limit):
        return [c for c in self.visible if any(a < c.position < b for a, b in spans)][:limit]


@pytest.mark.parametrize("beside_a_long_transaction", [False, True])
def test_each_row_is_given_once_in_its_streams_order_and_without_delay(beside_a_long_transaction):
    out_of_order = 0
    for seed in range(150):
        random, server = Random(seed), Server()
        if beside_a_long_transaction:
            server.begin()
        for _ in range(random.randrange(30)):
            server.act(random)
        cursor, past, given = Cursor.at_the_end(server), set(server.visible), []
        for _ in range(40):
            for _ in range(random.randrange(8)):
                server.act(random)
            limit = random.choice((1, 2, 3, EVERY_ROW))
            given += (page := cursor.advance(server, limit))
            assert len(page) <= limit
            rows = (*server.visible, *(row for _, its in server.open.values() for row in its))
            assert {row for row in rows if row.position <= cursor.floor} <= {*past, *given}, seed
            if len(page) < limit:
                assert in_order(given) == in_order(set(server.visible) - past), seed
        given += cursor.advance(server)

        assert in_order(given) == in_order(set(server.visible) - past), seed
        by_stream = sorted(given, key=lambda each: each.stream)
        assert by_stream == sorted(given, key=lambda each: (each.stream, each.sequence)), seed
        out_of_order += given != in_order(given)
    assert out_of_order > 75


def test_a_gap_is_forgotten_once_nobody_can_fill_it():
    server, cursor, asked = Server(), Cursor(0), []
    for number, stream in enumerate("ab", 1):
        server.begin(stream)
        server.insert(number)
    server.end(2)
    cursor.advance(server)
    server.end(1, commits=False)
    server.changes = lambda spans, limit: asked.append(len(spans)) or []

    cursor.advance(server)
    cursor.advance(server)

    assert asked == [2, 1]


def test_it_ends_with_its_connection_since_positions_may_be_given_out_again():
    server = Server()
    for stream in "aba":
        server.commit(stream)
    cursor = Cursor.at_the_end(server)

    server.crash(rows_lost=2)
    server.commit("c")

    with pytest.raises(StoreError, match="connection"):
        cursor.advance(server)
