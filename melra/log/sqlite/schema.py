"""The tables on SQLite. `events` is the authority; every other table is derived from it."""

from melra.log import lines

APPLICATION_ID = int.from_bytes(b"MLRA", "big")
FORMAT_VERSION = 2
# Nearly every task succeeds, so only the others are worth an index.
NOT_SUCCEEDED = "status != 'verified_success'"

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

# A trigger stops even a process that had the store open already, and costs nothing until then.
HAS_MOVED = "the store has moved"
RETIRE = f"""CREATE TRIGGER IF NOT EXISTS retired BEFORE INSERT ON events WHEN new.stream != ''
             BEGIN SELECT RAISE(ABORT, '{HAS_MOVED}'); END"""
REOPEN = "DROP TRIGGER IF EXISTS retired"

# `born` and `position` are places in `events`. They give the order, since clocks can step back.
DERIVED = f"""
DROP TABLE IF EXISTS streams;
CREATE TABLE streams (
    id         TEXT    PRIMARY KEY,
    kind       TEXT    NOT NULL,
    status     TEXT    NOT NULL,
    sequence   INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    due_at     INTEGER,
    pruned_through INTEGER,
    workspace  INTEGER,
    client     INTEGER,
    host       INTEGER,
    recalled_by INTEGER,
    born       INTEGER,
    name       INTEGER,
    owner      TEXT
) WITHOUT ROWID;
CREATE INDEX streams_by_due ON streams (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX streams_by_recall ON streams (recalled_by) WHERE recalled_by IS NOT NULL;
CREATE INDEX streams_by_pruning ON streams (pruned_through) WHERE pruned_through IS NOT NULL;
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
    spend          BLOB,
    spent_at       INTEGER,
    workspace      INTEGER,
    client         INTEGER,
    born           INTEGER PRIMARY KEY,
    position       INTEGER
);
CREATE INDEX tasks_by_status ON tasks (status) WHERE {NOT_SUCCEEDED};
CREATE INDEX tasks_by_target ON tasks (target, position) WHERE target IS NOT NULL;
CREATE INDEX tasks_by_grant ON tasks (grant_used, spent_at) WHERE grant_used IS NOT NULL;

DROP TABLE IF EXISTS pruned_uses;
CREATE TABLE pruned_uses (
    stream     TEXT NOT NULL,
    task       TEXT NOT NULL,
    grant_used BLOB NOT NULL,
    spend      BLOB,
    spent_at   INTEGER,
    PRIMARY KEY (stream, task)
) WITHOUT ROWID;
CREATE INDEX pruned_uses_by_grant ON pruned_uses (grant_used, spent_at);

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

{"".join(f"DROP TABLE IF EXISTS {table};" for table in lines.TABLES)}
{lines.tables("TEXT")}
"""

# From format 1. No row is rewritten, so it takes the same moment for a store of any size.
MIGRATE = f"{lines.tables('TEXT')} PRAGMA user_version = {FORMAT_VERSION}"
MIGRATE_STREAMS = "ALTER TABLE streams ADD name INTEGER; ALTER TABLE streams ADD owner TEXT"
