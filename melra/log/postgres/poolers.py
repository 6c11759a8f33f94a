"""Finding out, with no trace left in any session, whether a pooler shares it with other clients."""

import select
from collections.abc import Callable
from contextlib import closing
from typing import Any

import psycopg
from psycopg.pq import ExecStatus

_WHICH_SESSION = b"SELECT pg_backend_pid()"
# In a busy pool, one round could come out right by chance.
_ROUNDS = 5
_PATIENCE_MS = 500


def is_shared(
    connection: psycopg.Connection[Any], connect: Callable[[], psycopg.Connection[Any]]
) -> bool:
    """Poolers do not tell their mode, so this looks at which sessions two clients are given."""
    ours, theirs = {_session_of(connection)}, set[int]()
    # A pooler greets each client with an id of its own making.
    if ours == {connection.info.backend_pid}:
        return False
    with closing(connect()) as other:
        answers = select.poll()
        answers.register(other.fileno(), select.POLLIN)
        for _ in range(_ROUNDS):
            other.pgconn.send_query(_WHICH_SESSION)
            answers.poll(_PATIENCE_MS)
            # Twice, or a pool that takes two sessions in turn would always give us the same.
            ours |= {_session_of(connection), _session_of(connection)}
            if not answers.poll(0):
                break  # The pool is full, and we were served ahead of its queue.
            theirs.add(_answer_to(other))
    return len(ours) > 1 or len(theirs) > 1 or ours == theirs


def _session_of(connection: psycopg.Connection[Any]) -> int:
    return int(connection.execute(_WHICH_SESSION, prepare=False).fetchall()[0][0])


def _answer_to(connection: psycopg.Connection[Any]) -> int:
    result, *_ = iter(connection.pgconn.get_result, None)
    if result.status != ExecStatus.TUPLES_OK:
        raise psycopg.OperationalError(result.get_error_message())
    return int(result.get_value(0, 0) or 0)
