"""Storage format 1. `events` is the authority; every other table is derived from it."""

APPLICATION_ID = int.from_bytes(b"MLRA", "big")
FORMAT_VERSION = 1

EVENTS = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};

CREATE TABLE events (
    position INTEGER PRIMARY KEY,
    stream   TEXT    NOT NULL,
    sequence INTEGER NOT NULL,
    type     TEXT    NOT NULL,
    task     TEXT,
    at       INTEGER NOT NULL,
    payload  BLOB    NOT NULL,
    hash     BLOB    NOT NULL,
    UNIQUE (stream, sequence)
);
"""

# `born` and `position` are places in `events`. They give the order, since clocks can step back.
DERIVED = """
DROP TABLE IF EXISTS streams;
CREATE TABLE streams (
    id         TEXT    PRIMARY KEY,
    kind       TEXT    NOT NULL,
    status     TEXT    NOT NULL,
    sequence   INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    born       INTEGER
) WITHOUT ROWID;
CREATE INDEX runs_by_status ON streams (status, born) WHERE kind = 'run';

DROP TABLE IF EXISTS tasks;
CREATE TABLE tasks (
    id             TEXT    NOT NULL UNIQUE,
    stream         TEXT    NOT NULL,
    status         TEXT    NOT NULL,
    node_sequence  INTEGER,
    first_sequence INTEGER NOT NULL,
    last_sequence  INTEGER NOT NULL,
    updated_at     INTEGER NOT NULL,
    target         BLOB,
    failed         INTEGER NOT NULL,
    grant_used     BLOB,
    born           INTEGER PRIMARY KEY,
    position       INTEGER
);
CREATE INDEX tasks_by_status ON tasks (status);
CREATE INDEX tasks_by_target ON tasks (target, position) WHERE target IS NOT NULL;
CREATE INDEX tasks_by_grant ON tasks (grant_used) WHERE grant_used IS NOT NULL;

DROP TABLE IF EXISTS touches;
CREATE TABLE touches (
    task     TEXT NOT NULL,
    resource BLOB NOT NULL,
    PRIMARY KEY (task, resource)
) WITHOUT ROWID;
CREATE INDEX touches_by_resource ON touches (resource);

DROP TABLE IF EXISTS snapshots;
CREATE TABLE snapshots (
    stream   TEXT    PRIMARY KEY,
    sequence INTEGER NOT NULL,
    payload  BLOB    NOT NULL
);
"""
