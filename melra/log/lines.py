"""The derived tables that say who is next: the queue of runs, and each limit's permits.

The SQL is the same for both databases. `turns`, and a reservation in `queue`, are only hints, which
spare a search or a race. Whether a holder may start is always counted from `permits`.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

# For a permit that is held until it is returned.
FOREVER = 2**62


class QueueRow(NamedTuple):
    stream: str
    route: int  # keyed digest of all that decides which workers can drive it
    rank: int  # lowest first


# A run, after where it stands among those of all routes.
Queued = tuple[int, int, str]


class PermitRow(NamedTuple):
    """A permit that is held or granted, or else a place in line for one."""

    stream: str
    holder: str
    number: int  # a ticket's rows come first
    allowance: int  # keyed digest, as is the next
    limit_id: int
    is_rate: int
    until: int | None  # None while it waits
    rank: int
    sequence: int  # of the event whose position orders it among those of its rank
    process: str | None
    host: int | None


class TurnRow(NamedTuple):
    """An allowance that somebody waits for, and that may have room from then on."""

    allowance: int
    limit_id: int
    is_rate: int
    at: int


def tables(text: str) -> str:
    """`text` is the database's type for ids. A `born` or a `position` is a place in `events`."""
    return f"""
CREATE TABLE IF NOT EXISTS queue (
    stream         {text} PRIMARY KEY,
    route          bigint NOT NULL,
    rank           bigint NOT NULL,
    born           bigint,
    reserved_until bigint NOT NULL DEFAULT 0
);
CREATE INDEX IF NOT EXISTS queue_in_order ON queue (route, rank, born);

CREATE TABLE IF NOT EXISTS permits (
    stream    {text} NOT NULL,
    holder    {text} NOT NULL,
    number    bigint NOT NULL,
    allowance bigint NOT NULL,
    limit_id  bigint NOT NULL,
    is_rate   bigint NOT NULL,
    until     bigint,
    rank      bigint NOT NULL,
    sequence  bigint NOT NULL,
    process   {text},
    host      bigint,
    position  bigint,
    PRIMARY KEY (stream, holder, number)
);
CREATE INDEX IF NOT EXISTS permits_taken ON permits (allowance, until) WHERE until IS NOT NULL;
CREATE INDEX IF NOT EXISTS permits_in_line ON permits (allowance, rank, position)
    WHERE until IS NULL;
CREATE INDEX IF NOT EXISTS permits_in_use ON permits (host) WHERE host IS NOT NULL;

CREATE TABLE IF NOT EXISTS turns (
    allowance bigint PRIMARY KEY,
    limit_id  bigint NOT NULL,
    is_rate   bigint NOT NULL,
    at        bigint NOT NULL
);
CREATE INDEX IF NOT EXISTS turns_in_order ON turns (at);

CREATE TABLE IF NOT EXISTS labels (
    born  bigint NOT NULL,
    label bigint NOT NULL,
    PRIMARY KEY (born, label)
);
CREATE INDEX IF NOT EXISTS labels_by_label ON labels (label, born);
"""


TABLES = ("queue", "permits", "turns", "labels")
# For an allowance whose permits have changed, and the time of that. A run that has a priority is
# given a time before all others.
CALL_A_TURN = """
    INSERT INTO turns
    SELECT allowance, limit_id, is_rate, CASE WHEN holder = '' AND rank < 0 THEN rank ELSE {at} END
    FROM (
        SELECT * FROM permits WHERE allowance = {allowance} AND until IS NULL
        ORDER BY rank, position LIMIT 1
    ) waiter WHERE true
    ON CONFLICT (allowance) DO UPDATE SET at = excluded.at WHERE excluded.at < turns.at
"""
HAS_LABEL = "SELECT 1 FROM streams JOIN labels USING (born) WHERE id = $1 AND label = $2"
_PERMIT = ", ".join(PermitRow._fields)
# It steps from one route to the next, and so costs the same however many runs there are.
_ROUTES = """
    WITH RECURSIVE routes (route) AS (
        SELECT min(route) FROM queue UNION ALL
        SELECT (SELECT min(route) FROM queue WHERE route > routes.route)
        FROM routes WHERE route IS NOT NULL
    )
    SELECT route, (
        SELECT stream FROM queue WHERE route = routes.route AND reserved_until NOT BETWEEN $1 AND $2
        ORDER BY rank, born LIMIT 1
    ) FROM routes WHERE route IS NOT NULL
"""
_NEXT_IN_QUEUE = """FROM queue WHERE route = $3 AND reserved_until NOT BETWEEN $1 AND $2
                    ORDER BY rank, born LIMIT $4"""
_ITS_FIRST_WAITER = "stream = $1 AND until IS NULL ORDER BY sequence LIMIT 1"
# For so long, no other worker tries to claim a run that one has picked.
RESERVED_MS = 2000


class Lines(ABC):
    """Part of a `Reader`."""

    @abstractmethod
    def _in_format_2(self, sql: str, *values: Any) -> list[Any]:
        """A store that has yet to be migrated lacks these tables, and gives no rows."""

    def owners_of_due(self, now: int) -> list[str]:
        sql = "SELECT DISTINCT owner FROM streams WHERE due_at <= $1 AND owner IS NOT NULL"
        return [owner for (owner,) in self._in_format_2(sql, now)]

    def queue_heads(self, now: int) -> dict[int, str | None]:
        """For each route that has any runs, the first that is not reserved."""
        return dict(self._in_format_2(_ROUTES, *_reservations(now)))

    def next_queued(self, route: int, now: int, most: int) -> list[Queued]:
        sql = f"SELECT rank, coalesce(born, 0), stream {_NEXT_IN_QUEUE}"
        return self._in_format_2(sql, *_reservations(now), route, most)

    def count_queued(self) -> int:
        return sum(count for (count,) in self._in_format_2("SELECT count(*) FROM queue"))

    def queued_since(self) -> int | None:
        """The earliest time at which a run that is still in the queue had its last event."""
        sql = """SELECT min(updated_at) FROM streams WHERE kind = 'run' AND status = 'planned'
                 AND born IN (SELECT born FROM queue)"""
        return next((at for (at,) in self._in_format_2(sql)), None)

    def permits_taken(self, allowance: int, now: int) -> tuple[int, int | None]:
        """How many, and when the first of them ends by itself."""
        sql = "SELECT count(*), min(until) FROM permits WHERE allowance = $1 AND until > $2"
        count, until = next(iter(self._in_format_2(sql, allowance, now)), (0, None))
        return count, None if until == FOREVER else until

    def waiters(self, allowance: int, most: int) -> list[PermitRow]:
        where = "allowance = $1 AND until IS NULL ORDER BY rank, position LIMIT $2"
        return self._permits(where, allowance, most)

    def holders(self, allowance: int, now: int, most: int) -> list[PermitRow]:
        return self._permits("allowance = $1 AND until > $2 LIMIT $3", allowance, now, most)

    def waits_of(self, stream: str, most: int) -> list[PermitRow]:
        # The sum keeps it off the index of all who wait.
        return self._permits("stream = $1 AND until + 0 IS NULL LIMIT $2", stream, most)

    def waiters_ahead(
        self, allowance: int, rank: int, ticket: tuple[str, str] | None, most: int
    ) -> int:
        """Of the ticket of that stream and holder, or else of a newcomer."""
        own = "(SELECT position FROM permits WHERE stream = $4 AND holder = $5 AND number = 0)"
        # Given the two as one row, SQLite would read all of that rank.
        ranges = ["rank < $2", f"rank = $2 AND position < {own}"] if ticket else ["rank <= $2"]
        in_line = "SELECT 1 FROM permits WHERE allowance = $1 AND until IS NULL AND "
        ahead = " UNION ALL ".join(in_line + each for each in ranges)
        sql = f"SELECT count(*) FROM ({ahead} LIMIT $3) ahead"
        return int(self._in_format_2(sql, allowance, rank, most, *(ticket or ()))[0][0])

    def next_turns(self, most: int) -> list[TurnRow]:
        sql = f"SELECT {', '.join(TurnRow._fields)} FROM turns ORDER BY at LIMIT $1"
        return [TurnRow(*row) for row in self._in_format_2(sql, most)]

    def awaited_limit(self, stream: str) -> int | None:
        """One for which that run, or a task of its, stands in line."""
        return next((row.limit_id for row in self._permits(_ITS_FIRST_WAITER, stream)), None)

    def latest_turns(self, after: int, now: int, most: int) -> list[TurnRow]:
        where = "at > $1 AND at <= $2 ORDER BY at DESC LIMIT $3"
        sql = f"SELECT {', '.join(TurnRow._fields)} FROM turns WHERE {where}"
        return [TurnRow(*row) for row in self._in_format_2(sql, after, now, most)]

    def permits_in_use(self) -> list[PermitRow]:
        """Those that end with a process."""
        return self._permits("host IS NOT NULL")

    def count_permits(self, now: int) -> dict[tuple[int, bool], tuple[int, int]]:
        """By limit, and whether it is a rate: how many are taken, and how many are awaited."""
        sql = """SELECT limit_id, is_rate, count(until), count(*) - count(until) FROM permits
                 WHERE until IS NULL OR until > $1 GROUP BY 1, 2"""
        rows = self._in_format_2(sql, now)
        return {(limit, bool(is_rate)): (held, waiting) for limit, is_rate, held, waiting in rows}

    def permits_of(self, limit_id: int, now: int, most: int) -> list[PermitRow]:
        """The first that are taken, with a rate's last, and the first that are awaited."""
        first = "limit_id = $1 AND {} rank, position LIMIT $2"
        taken = self._permits(first.format("until > $3 ORDER BY is_rate,"), limit_id, most, now)
        return taken + self._permits(first.format("until IS NULL ORDER BY"), limit_id, most)

    def _stored_lines(self, stream: str) -> tuple[list[QueueRow], list[PermitRow]]:
        queued = self._in_format_2(
            "SELECT stream, route, rank FROM queue WHERE stream = $1", stream
        )
        return [QueueRow(*row) for row in queued], self._permits("stream = $1", stream)

    def _permits(self, where: str, *values: Any) -> list[PermitRow]:
        rows = self._in_format_2(f"SELECT {_PERMIT} FROM permits WHERE {where}", *values)
        return [PermitRow(*row) for row in rows]


class LineWriter(Lines):
    """Part of a `Writer`."""

    # A test for an id's being among those of a query, which leaves out what others have locked.
    _AMONG: ClassVar[str]

    @abstractmethod
    def hold_limits(self) -> None:
        """Until this transaction ends, nobody else takes or returns a permit."""

    def reserve_queued(self, route: int, now: int, most: int) -> list[Queued]:
        among = self._AMONG.format(f"SELECT stream {_NEXT_IN_QUEUE}")
        sql = f"""UPDATE queue SET reserved_until = $5 WHERE stream {among}
                  RETURNING rank, coalesce(born, 0), stream"""
        return self._in_format_2(sql, *_reservations(now), route, most, now + RESERVED_MS)

    def put_off_turn(self, allowance: int, until: int | None) -> None:
        """With no time, until its permits change."""
        if until is None:
            self._in_format_2("DELETE FROM turns WHERE allowance = $1", allowance)
        else:
            self._in_format_2("UPDATE turns SET at = $2 WHERE allowance = $1", allowance, until)

    def call_turns(self, limit_id: int) -> None:
        """For a limit that may have grown."""
        sql = """INSERT INTO turns SELECT DISTINCT allowance, limit_id, is_rate, 0 FROM permits
                 WHERE until IS NULL AND limit_id = $1
                 ON CONFLICT (allowance) DO UPDATE SET at = 0"""
        self._in_format_2(sql, limit_id)


def _reservations(now: int) -> tuple[int, int]:
    """The ends of those that stand. One from before the clock stepped back does not."""
    return now, now + 2 * RESERVED_MS
