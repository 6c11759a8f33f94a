"""The tables on PostgreSQL. `events` is the authority, as it is on SQLite."""

FORMAT_VERSION = 2
NOT_SUCCEEDED = "status != 'verified_success'"
# Errors that `melra_commit` raises.
HAS_MOVED, OTHER_FORMAT = "ML001", "ML002"
NOW = "(extract(epoch FROM clock_timestamp()) * 1000)::float8"
# Writers take turns, so positions become visible in order, and no reader can pass one by.
LOCK = "LOCK TABLE melra_store IN EXCLUSIVE MODE"
POSITION_OF = "(SELECT position FROM events e WHERE e.stream = {} AND e.sequence = {})"
DERIVED_TABLES = ("streams", "tasks", "pruned_uses", "touches", "snapshots")

EVENTS = f"""
CREATE TABLE melra_store (format integer NOT NULL, is_retired boolean NOT NULL);
INSERT INTO melra_store VALUES ({FORMAT_VERSION}, false);

CREATE TABLE events (
    position bigint PRIMARY KEY,
    stream   text COLLATE "C" NOT NULL,
    sequence bigint NOT NULL,
    type     text   NOT NULL,
    task     text COLLATE "C",
    at       bigint NOT NULL,
    payload  bytea  NOT NULL,
    hash     bytea  NOT NULL,
    UNIQUE (stream, sequence)
);
-- What is sealed does not compress.
ALTER TABLE events ALTER payload SET STORAGE EXTERNAL;
"""

MIGRATE = f"UPDATE melra_store SET format = {FORMAT_VERSION} WHERE format < {FORMAT_VERSION}"

DERIVED = f"""
CREATE TABLE IF NOT EXISTS streams (
    id             text COLLATE "C" PRIMARY KEY,
    kind           text   NOT NULL,
    status         text   NOT NULL,
    sequence       bigint NOT NULL,
    updated_at     bigint NOT NULL,
    due_at         bigint,
    pruned_through bigint,
    workspace      bigint,
    client         bigint,
    host           bigint,
    recalled_by    bigint,
    born           bigint
) WITH (fillfactor = 50);
CREATE INDEX IF NOT EXISTS streams_by_due ON streams (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX IF NOT EXISTS streams_by_recall ON streams (recalled_by) WHERE recalled_by IS NOT NULL;
CREATE INDEX IF NOT EXISTS streams_by_pruning ON streams (pruned_through)
    WHERE pruned_through IS NOT NULL;
CREATE INDEX IF NOT EXISTS runs_by_status ON streams (status, born) WHERE kind = 'run';

CREATE TABLE IF NOT EXISTS tasks (
    id             text COLLATE "C" PRIMARY KEY,
    stream         text COLLATE "C" NOT NULL,
    status         text    NOT NULL,
    node_sequence  bigint,
    first_sequence bigint  NOT NULL,
    last_sequence  bigint  NOT NULL,
    updated_at     bigint  NOT NULL,
    target         bytea,
    failed         boolean NOT NULL,
    grant_used     bytea,
    spend          bytea,
    spent_at       bigint,
    workspace      bigint,
    client         bigint,
    born           bigint,
    position       bigint
);
CREATE INDEX IF NOT EXISTS tasks_by_birth ON tasks (born);
CREATE INDEX IF NOT EXISTS tasks_by_status ON tasks (status, born) WHERE {NOT_SUCCEEDED};
CREATE INDEX IF NOT EXISTS tasks_by_target ON tasks (target, position) WHERE target IS NOT NULL;
CREATE INDEX IF NOT EXISTS tasks_by_grant ON tasks (grant_used, spent_at)
    WHERE grant_used IS NOT NULL;

CREATE TABLE IF NOT EXISTS pruned_uses (
    stream     text COLLATE "C" NOT NULL,
    task       text COLLATE "C" NOT NULL,
    grant_used bytea NOT NULL,
    spend      bytea,
    spent_at   bigint,
    PRIMARY KEY (stream, task)
);
CREATE INDEX IF NOT EXISTS pruned_uses_by_grant ON pruned_uses (grant_used, spent_at);

CREATE TABLE IF NOT EXISTS touches (
    task     text COLLATE "C" NOT NULL,
    resource bytea NOT NULL,
    PRIMARY KEY (task, resource)
);
CREATE INDEX IF NOT EXISTS touches_by_resource ON touches (resource);

CREATE TABLE IF NOT EXISTS snapshots (
    stream   text COLLATE "C" PRIMARY KEY,
    sequence bigint NOT NULL,
    payload  bytea  NOT NULL
);
"""

# A whole transaction in one call, so that it costs one round trip, and so that a client which
# freezes cannot be holding the lock. `changes` has rows as arrays, in the order of their fields in
# `melra.log.store`, with bytes as base64. An event's payload is a slice of `payloads`.
# It gives the server's time, or NULL if a stream's last event was not the one presumed.
COMMIT = f"""
CREATE FUNCTION melra_commit(written_for integer, changes jsonb, payloads bytea)
RETURNS float8 LANGUAGE plpgsql AS $$
DECLARE
    store record;
    r jsonb;
BEGIN
    {LOCK};
    SELECT format, is_retired, coalesce((SELECT max(position) FROM events), 0) AS position
    INTO store FROM melra_store;
    IF store.format != written_for THEN
        RAISE EXCEPTION '%', store.format USING ERRCODE = '{OTHER_FORMAT}';
    END IF;

    FOR i IN 0 .. jsonb_array_length(changes->'heads') - 1 LOOP
        r := changes->'heads'->i;
        IF decode(r->>1, 'base64') != coalesce(
            (SELECT hash FROM events WHERE stream = r->>0 ORDER BY sequence DESC LIMIT 1), ''
        ) THEN
            RETURN NULL;
        END IF;
    END LOOP;

    IF store.is_retired AND changes @? 'strict $.events[*] ? (@[0] != "")' THEN
        RAISE EXCEPTION 'the store has moved' USING ERRCODE = '{HAS_MOVED}';
    END IF;
    INSERT INTO events
    SELECT coalesce((e->>8)::bigint, store.position + n), e->>0, (e->>1)::bigint, e->>2, e->>3,
           (e->>4)::bigint, substring(payloads FROM (e->>5)::integer FOR (e->>6)::integer),
           decode(e->>7, 'base64')
    FROM jsonb_array_elements(changes->'events') WITH ORDINALITY AS given (e, n);

    FOR i IN 0 .. jsonb_array_length(changes->'streams') - 1 LOOP
        r := changes->'streams'->i;
        UPDATE streams
        SET kind = r->>1, status = r->>2, sequence = (r->>3)::bigint, updated_at = (r->>4)::bigint,
            due_at = (r->>5)::bigint, pruned_through = (r->>6)::bigint,
            workspace = (r->>7)::bigint, client = (r->>8)::bigint, host = (r->>9)::bigint,
            recalled_by = (r->>10)::bigint
        WHERE id = r->>0;
        IF NOT FOUND THEN
            INSERT INTO streams
            VALUES (r->>0, r->>1, r->>2, (r->>3)::bigint, (r->>4)::bigint, (r->>5)::bigint,
                    (r->>6)::bigint, (r->>7)::bigint, (r->>8)::bigint, (r->>9)::bigint,
                    (r->>10)::bigint, {POSITION_OF.format("r->>0", 1)});
        END IF;
    END LOOP;

    FOR i IN 0 .. jsonb_array_length(changes->'tasks') - 1 LOOP
        r := changes->'tasks'->i;
        INSERT INTO tasks
        VALUES (r->>0, r->>1, r->>2, (r->>3)::bigint, (r->>4)::bigint, (r->>5)::bigint,
                (r->>6)::bigint, decode(r->>7, 'base64'), (r->>8)::boolean,
                decode(r->>9, 'base64'), decode(r->>10, 'base64'), (r->>11)::bigint,
                (r->>12)::bigint, (r->>13)::bigint,
                {POSITION_OF.format("r->>1", "(r->>4)::bigint")},
                {POSITION_OF.format("r->>1", "(r->>5)::bigint")})
        ON CONFLICT (id) DO UPDATE
        SET status = excluded.status, last_sequence = excluded.last_sequence,
            updated_at = excluded.updated_at, target = excluded.target, failed = excluded.failed,
            grant_used = excluded.grant_used, spend = excluded.spend, spent_at = excluded.spent_at,
            position = excluded.position;
    END LOOP;

    FOR i IN 0 .. jsonb_array_length(changes->'touches') - 1 LOOP
        r := changes->'touches'->i;
        INSERT INTO touches VALUES (r->>1, decode(r->>0, 'base64')) ON CONFLICT DO NOTHING;
    END LOOP;
    FOR i IN 0 .. jsonb_array_length(changes->'uses') - 1 LOOP
        r := changes->'uses'->i;
        INSERT INTO pruned_uses
        VALUES (r->>0, r->>1, decode(r->>2, 'base64'), decode(r->>3, 'base64'), (r->>4)::bigint)
        ON CONFLICT DO NOTHING;
    END LOOP;
    FOR i IN 0 .. jsonb_array_length(changes->'news') - 1 LOOP
        PERFORM pg_notify(current_schema, changes->'news'->>i);
    END LOOP;
    RETURN {NOW};
END
$$;
"""
