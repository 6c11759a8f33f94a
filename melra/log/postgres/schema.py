"""The tables on PostgreSQL. `events` is the authority, as it is on SQLite."""

from melra.log import lines
from melra.log.store import FRAMES, ROW_SPAN

FORMAT_VERSION = 2
NOT_SUCCEEDED = "status != 'verified_success'"
# Errors that `melra_append` raises.
HAS_MOVED, OTHER_FORMAT = "ML001", "ML002"
NOW = "(extract(epoch FROM clock_timestamp()) * 1000)::float8"
# Writers share the first, and so never wait for each other. Upkeep takes the second.
LOCK_SHARED = "LOCK TABLE melra_store IN ROW SHARE MODE"
LOCK_ALONE = "LOCK TABLE melra_store IN EXCLUSIVE MODE"
DERIVED_TABLES = ("streams", "tasks", "pruned_uses", "touches", "snapshots", *lines.TABLES)
# Whoever counts or changes what a grant or a limit has left takes this, and only they.
LOCK_COUNTS = "pg_advisory_xact_lock(hashtextextended('melra counts ' || current_schema, 0))"

IS_FRAME = f"type IN {FRAMES}"
HOLDING = f"""FROM events e
    WHERE e.stream = {{0}} AND e.sequence BETWEEN {{1}} - {ROW_SPAN - 1} AND {{1}}
    ORDER BY e.sequence DESC LIMIT 1"""
# Of the row that holds an event, and of the event itself. In format 1 they are the same.
ROW_POSITION = f"(SELECT e.position {HOLDING})"
EVENT_POSITION = f"""(SELECT CASE WHEN {IS_FRAME} OR e.sequence = {{1}}
                             THEN e.position + {{1}} - e.sequence END {HOLDING})"""
# For rows that were given their positions, which no later one may come before.
SKIP_USED_POSITIONS = """SELECT setval('positions', greatest(
    (SELECT max(position) FROM events), (SELECT last_value FROM positions)))"""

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

# Their rows come and go at one end of an index, where a few dead ones slow every look.
_VACUUMED_OFTEN = "SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000)"
_LINES = lines.tables('text COLLATE "C"') + "".join(
    f"ALTER TABLE {table} {_VACUUMED_OFTEN};" for table in ("queue", "permits", "turns")
)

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
    born           bigint,
    name           bigint,
    owner          text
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

{_LINES}
"""

# A whole transaction in one call, so that it costs one round trip, and so that a client which
# freezes cannot be holding a lock. `changes` has rows as arrays, in the order of their fields in
# `melra.log.store`, with bytes as base64. A row's payload is a slice of `payloads`.
#
# `stale` are the streams whose last row was not the one presumed, that another is writing to, or
# that were presumed new and have a derived row. Nothing is stored for those, nor, unless
# `may_split`, for any. Behind that check stands the uniqueness of (stream, sequence).
APPEND = f"""
CREATE SEQUENCE positions INCREMENT {ROW_SPAN};
CREATE FUNCTION melra_append(
    written_for integer, is_synced boolean, may_split boolean, changes jsonb, payloads bytea,
    OUT now float8, OUT stale text[]
) LANGUAGE plpgsql AS $$
DECLARE
    format integer;
    is_retired boolean;
    own_number xid8;
    its jsonb;
    freed bigint[];
    changed bigint[] := '{{}}';
    one bigint;
BEGIN
    {LOCK_SHARED};
    -- A cursor counts on a writer's having its number before it has a position.
    SELECT s.format, s.is_retired, pg_current_xact_id(), {NOW}, ARRAY(
        SELECT h->>0 FROM jsonb_array_elements(changes->'heads') h
        WHERE decode(h->>1, 'base64') != coalesce(
            (SELECT hash FROM events WHERE stream = h->>0 ORDER BY sequence DESC LIMIT 1), ''
        ) OR CASE WHEN h->>1 = ''
            -- An EXISTS that was planned while the table was small would hash all of it.
            THEN (SELECT 1 FROM streams WHERE id = h->>0) IS NOT NULL
            ELSE NOT EXISTS (SELECT FROM streams WHERE id = h->>0 FOR NO KEY UPDATE SKIP LOCKED)
        END
    ) INTO format, is_retired, own_number, now, stale FROM melra_store s;
    -- Each test costs microseconds, so the usual commit makes few.
    IF format != written_for OR is_retired OR stale != '{{}}' THEN
        IF format != written_for THEN
            RAISE EXCEPTION '%', format USING ERRCODE = '{OTHER_FORMAT}';
        ELSIF stale != '{{}}' AND NOT may_split THEN
            RETURN;
        ELSIF is_retired AND changes @? 'strict $.events[*] ? (@[0] != "")' THEN
            RAISE EXCEPTION 'the store has moved' USING ERRCODE = '{HAS_MOVED}';
        END IF;
    END IF;

    INSERT INTO events
    SELECT coalesce((e->>8)::bigint, nextval('positions')), e->>0, (e->>1)::bigint, e->>2, e->>3,
           (e->>4)::bigint, substring(payloads FROM (e->>5)::integer FOR (e->>6)::integer),
           decode(e->>7, 'base64')
    FROM jsonb_array_elements(changes->'events') e WHERE e->>0 != ALL (stale);
    IF NOT is_synced THEN
        PERFORM set_config('synchronous_commit', 'off', true);
    ELSIF NOT FOUND THEN
        -- A commit waits only if it has written to the server's log, which locking a row does.
        PERFORM FROM melra_store FOR KEY SHARE;
    END IF;

    IF NOT changes ?| ARRAY['streams', 'tasks', 'is_news'] THEN
        RETURN;
    END IF;
    IF changes ? 'streams' THEN
        INSERT INTO streams
        SELECT r->>0, r->>1, r->>2, (r->>3)::bigint, (r->>4)::bigint, (r->>5)::bigint,
               (r->>6)::bigint, (r->>7)::bigint, (r->>8)::bigint, (r->>9)::bigint,
               (r->>10)::bigint, {EVENT_POSITION.format("r->>0", 1)}, (r->>11)::bigint, r->>12
        FROM jsonb_array_elements(changes->'streams') r WHERE r->>0 != ALL (stale)
        ON CONFLICT (id) DO UPDATE
        SET kind = excluded.kind, status = excluded.status, sequence = excluded.sequence,
            updated_at = excluded.updated_at, due_at = excluded.due_at, host = excluded.host,
            pruned_through = excluded.pruned_through, workspace = excluded.workspace,
            client = excluded.client, recalled_by = excluded.recalled_by, name = excluded.name,
            owner = excluded.owner
        WHERE streams.sequence <= excluded.sequence;
    END IF;
    IF changes ? 'tasks' THEN
        INSERT INTO tasks
        SELECT r->>0, r->>1, r->>2, (r->>3)::bigint, (r->>4)::bigint, (r->>5)::bigint,
               (r->>6)::bigint, decode(r->>7, 'base64'), (r->>8)::boolean,
               decode(r->>9, 'base64'), decode(r->>10, 'base64'), (r->>11)::bigint,
               (r->>12)::bigint, (r->>13)::bigint,
               {EVENT_POSITION.format("r->>1", "(r->>4)::bigint")},
               {ROW_POSITION.format("r->>1", "(r->>5)::bigint")}
        FROM jsonb_array_elements(changes->'tasks') r WHERE r->>1 != ALL (stale)
        ON CONFLICT (id) DO UPDATE
        SET status = excluded.status, last_sequence = excluded.last_sequence,
            updated_at = excluded.updated_at, target = excluded.target, failed = excluded.failed,
            grant_used = excluded.grant_used, spend = excluded.spend, spent_at = excluded.spent_at,
            position = excluded.position
        WHERE tasks.last_sequence <= excluded.last_sequence;
    END IF;
    IF changes ? 'touches' THEN
        INSERT INTO touches SELECT r->>2, decode(r->>1, 'base64')
        FROM jsonb_array_elements(changes->'touches') r WHERE r->>0 != ALL (stale)
        ON CONFLICT DO NOTHING;
    END IF;
    IF changes ? 'uses' THEN
        INSERT INTO pruned_uses
        SELECT r->>0, r->>1, decode(r->>2, 'base64'), decode(r->>3, 'base64'), (r->>4)::bigint
        FROM jsonb_array_elements(changes->'uses') r ON CONFLICT DO NOTHING;
    END IF;
    IF changes ? 'labels' THEN
        INSERT INTO labels SELECT * FROM (
            SELECT {EVENT_POSITION.format("r->>0", 1)} AS born, (r->>1)::bigint
            FROM jsonb_array_elements(changes->'labels') r WHERE r->>0 != ALL (stale)
        ) given WHERE born IS NOT NULL ON CONFLICT DO NOTHING;
    END IF;
    IF changes ? 'dequeued' THEN
        DELETE FROM queue WHERE stream = ANY(ARRAY(
            SELECT id FROM jsonb_array_elements_text(changes->'dequeued') id WHERE id != ALL (stale)
        ));
    END IF;
    IF changes ? 'queue' THEN
        -- Workers have been told of a route that has a run waiting, and will come back to it.
        PERFORM pg_notify(current_schema, '') FROM jsonb_array_elements(changes->'queue') r
        WHERE (
            SELECT 1 FROM queue WHERE route = (r->>1)::bigint AND reserved_until < 1
            ORDER BY rank, born LIMIT 1
        ) IS NULL LIMIT 1;
        INSERT INTO queue
        SELECT r->>0, (r->>1)::bigint, (r->>2)::bigint, {EVENT_POSITION.format("r->>0", 1)}
        FROM jsonb_array_elements(changes->'queue') r WHERE r->>0 != ALL (stale)
        ON CONFLICT (stream) DO UPDATE SET route = excluded.route, reserved_until = 0;
    END IF;
    IF changes ? 'holders' THEN
        PERFORM {LOCK_COUNTS};
        FOR its IN SELECT r FROM jsonb_array_elements(changes->'holders') r
                    WHERE r->>0 != ALL (stale) LOOP
            WITH gone AS (
                DELETE FROM permits WHERE stream = its->>0 AND holder = its->>1 RETURNING allowance
            ) SELECT array_agg(allowance) INTO freed FROM gone;
            changed := changed || freed;
        END LOOP;
        WITH made AS (
            INSERT INTO permits
            SELECT r->>0, r->>1, (r->>2)::bigint, (r->>3)::bigint, (r->>4)::bigint, (r->>5)::bigint,
                   (r->>6)::bigint, (r->>7)::bigint, (r->>8)::bigint, r->>9, (r->>10)::bigint,
                   {EVENT_POSITION.format("r->>0", "(r->>8)::bigint")}
            FROM jsonb_array_elements(changes->'permits') r WHERE r->>0 != ALL (stale)
            RETURNING allowance
        ) SELECT changed || array_agg(allowance) INTO changed FROM made;
        FOR one IN SELECT DISTINCT unnest(changed) LOOP
            {lines.CALL_A_TURN.format(allowance="one", at="now")};
            IF FOUND THEN
                PERFORM pg_notify(current_schema, '');
            END IF;
        END LOOP;
    END IF;
    IF changes ? 'is_news' THEN
        -- Any role may listen, so a notification names no stream.
        PERFORM pg_notify(current_schema, '');
    END IF;
END
$$;
"""

# No row is rewritten, so it takes the same moment for a store of any size.
MIGRATE = f"""
ALTER TABLE IF EXISTS streams ADD IF NOT EXISTS name bigint, ADD IF NOT EXISTS owner text;
{_LINES} {APPEND} {SKIP_USED_POSITIONS};
UPDATE melra_store SET format = {FORMAT_VERSION}
"""
