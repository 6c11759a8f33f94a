"""What `melra.log.store` asks of a database. The rows are made up, since a store reads none."""

import threading
import time
from contextlib import ExitStack, closing
from unittest.mock import Mock

import pytest

from melra.errors import StoreError
from melra.log.cursor import Cursor
from melra.log.opening import Location, create_store, open_journal
from melra.log.postgres.address import Address
from melra.log.sqlite.store import SqliteStore
from melra.log.store import (
    EVERY_ROW,
    FRAME,
    ROW_SPAN,
    TAG_CHARS,
    Change,
    EventRow,
    Overtaken,
    Projection,
    PrunedUseRow,
    SnapshotRow,
    StreamKind,
    StreamRow,
    TaskRow,
    TenantFilter,
    TouchRow,
    Window,
)
from melra.policy.breaker import TaskEnding
from tests.support.machine import until
from tests.support.postgres import KEY

pytestmark = pytest.mark.both_stores

UUID = "0a1b2c3d-0000-4000-8000-000000000001"
SUCCESS = "verified_success"


@pytest.fixture
def connect(tmp_path, database):
    location = Location(tmp_path / "home", KEY, database and Address.parse(database.url()))
    create_store(location)
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(open_journal(location)))


@pytest.fixture
def log(connect):
    return connect()


@pytest.fixture
def other(connect):
    return connect()


def event(stream, sequence=1, task=None, payload=b"sealed"):
    tag = task and task[:TAG_CHARS]
    return EventRow(stream, sequence, FRAME, tag, 1_000, payload, f"#{sequence}".encode())


def old_event(stream, sequence=1, task=None):
    """As format 1 has them."""
    return event(stream, sequence)._replace(type="made.up", task=task)


def head(stream, sequence=1, kind="run", status="running", **more):
    return StreamRow(stream, kind, status, sequence, 1_000)._replace(**more)


def task(name, stream, sequence=1, status=SUCCESS, **more):
    row = TaskRow(name, stream, status, None, sequence, sequence, 1_000, None, False, None)
    return row._replace(**more)


def add_run(log, stream, **more):
    with log.write(synced=True) as writer:
        writer.append([event(stream)])
        writer.project(Projection(row := head(stream, **more), (), ()))
    return row


def add_task(log, name, touching=(), **more):
    """In a stream of its own."""
    with log.write(synced=True) as writer:
        writer.append([event(name, task=name)])
        touches = [TouchRow(resource, name) for resource in touching]
        writer.project(Projection(head(name, kind="task"), [task(name, name, **more)], touches))


def ask(log, question, *args):
    with log.read() as reader:
        return getattr(reader, question)(*args)


def ids(rows):
    return [row.id for row in rows]


@pytest.mark.parametrize("name", ["plain", UUID, UUID.upper(), "é 語 🙂", 'it\'s "%s" $1 \\ ?'])
def test_events_come_back_exactly(log, other, name):
    payloads = [bytes(range(256)), b"", b"\0" * 3_000_000]
    rows = [event(name, n, name if n > 1 else None, each) for n, each in enumerate(payloads, 1)]

    with log.write(synced=True) as writer:
        writer.append(rows)

    assert ask(other, "events", name, 0, 10) == rows
    assert ask(other, "events", name, 1, 1) == rows[1:2]
    assert ask(other, "last_event", name) == rows[2]
    assert ask(other, "task_events", task(name, name, last_sequence=2)) == rows[1:2]


def test_last_rows(log):
    with log.write(synced=True) as writer:
        writer.append([event("a", 1), event(UUID, 1), event("a", 4), event("b", 1)])

    assert ask(log, "last_rows", ["a", UUID, "missing"]) == {"a": 4, UUID: 1, "missing": 0}
    assert ask(log, "last_rows", []) == {}


def test_a_tasks_rows_are_found_in_both_formats(log):
    rows = [old_event("a", 1, UUID), old_event("a", 2, "another"), event("a", 3, "else")]
    rows += [event("a", 9)._replace(task=f"else{UUID[:TAG_CHARS]}"), event("a", 20, UUID)]
    with log.write(synced=True) as writer:
        writer.place(enumerate(rows[:2], 5_000))
        writer.append(rows[2:])

    assert ask(log, "task_events", task(UUID, "a", last_sequence=12)) == [rows[0], rows[3]]
    assert ask(log, "task_events", task(UUID, "a", 11, last_sequence=20)) == rows[3:]
    assert [ask(log, "row_at", "a", each) for each in (0, 2, 8, 9)] == [None, *rows[1:4]]


@pytest.mark.parametrize("name", ["missing", "nul\0inside"])
def test_what_is_not_there_is_none(log, name):
    for question in ("last_event", "stream", "task", "snapshot", "projection"):
        assert ask(log, question, name) is None
    assert ask(log, "events", name, 0, 10) == []


def test_derived_rows_come_back_exactly(log):
    low, high = -(2**63), 2**63 - 1
    stream = StreamRow("a", "run", "running", 2, high, 5, 6, low, high, low + 1, high - 1)
    first = TaskRow("t", "a", "running", 1, 2, 2, 7, b"\0t", True, b"\0g", b"\xff", 8, low, high)
    whole = Projection(
        stream, [first], [TouchRow(b"\0r", "t")], [PrunedUseRow("a", "old", b"g", None, None)]
    )

    with log.write(synced=True) as writer:
        writer.append([event("a"), event("a", 2, "t")])
        writer.project(whole)
    assert ask(log, "projection", "a") == whole

    later = first._replace(status="failed", last_sequence=3, target=None, grant_used=None)
    moved = stream._replace(sequence=3, due_at=None, recalled_by=None)
    with log.write(synced=True) as writer:
        writer.append([event("a", 3, "t")])
        writer.project(Projection(moved, [later], whole.touches))
    assert ask(log, "projection", "a") == whole._replace(stream=moved, tasks=[later])
    assert ask(log, "misplaced_streams") == ask(log, "physical_faults") == []


def test_a_sequence_is_taken_once_and_a_failed_commit_leaves_nothing(log, other):
    add_run(log, "a")

    with pytest.raises(StoreError), other.write(synced=True) as writer:
        writer.append([event("b"), event("a", payload=b"rival")])

    assert ask(other, "events", "a", 0, 10) == [event("a")]
    assert sorted(ask(other, "all_streams")) == ["", "a"]


def test_a_writer_sees_its_own_work_and_nobody_else_does_until_it_commits(log, other):
    def write_and_give_up():
        with log.write(synced=True) as writer:
            writer.append([event("a")])
            assert writer.last_event("a") == event("a")
            assert ask(other, "last_event", "a") is None
            raise KeyError

    with pytest.raises(KeyError):
        write_and_give_up()

    assert ask(log, "last_event", "a") is None


def test_a_reader_keeps_one_view(log, other):
    add_run(log, "a")

    with log.read() as reader:
        position = reader.position()
        add_run(other, "b")
        with other.write(synced=True) as writer:
            writer.reset_derived_tables()

        assert (reader.position(), ids(reader.runs(Window(10)))) == (position, ["a"])


@pytest.mark.parametrize("reads", [True, False])
def test_a_wrong_presumption_commits_nothing_to_its_stream(log, other, reads):
    add_run(other, "a")

    def append_to_what_it_takes_for_empty():
        with log.write(synced=True) as writer:
            if not writer.presumes("a", b"") and writer.last_event("a"):
                raise Overtaken
            if reads:
                writer.position()
            writer.append([event("a", 5), event("b")])

    with pytest.raises(Overtaken) as overtaken:
        append_to_what_it_takes_for_empty()

    assert ask(log, "last_event", "a") == event("a")
    outcome = (overtaken.value.streams, ask(log, "last_event", "b"))
    assert outcome in [(None, None), (["a"], event("b"))]


def test_writers_take_turns_and_a_reader_of_the_feed_skips_nothing(connect, log):
    writers, each = 4, 40
    cursor = Cursor(0)

    def news():
        with log.read() as reader:
            return cursor.advance(reader)

    def count_up(journal, own):
        for number in range(1, each + 1):
            with journal.write(synced=False) as writer:
                last = writer.last_event("shared")
                writer.append([event("shared", last.sequence + 1 if last else 1)])
            with journal.write(synced=False, alone=False) as writer:
                writer.append([event(own, number)])

    threads = [threading.Thread(target=count_up, args=(connect(), f"{n}")) for n in range(writers)]
    for thread in threads:
        thread.start()
    seen = []
    while any(thread.is_alive() for thread in threads):
        seen += news()
    seen += news()

    assert set(seen) == set(ask(log, "changes", [(0, EVERY_ROW)], 1_000))
    assert len(seen) == 1 + 2 * writers * each


def test_positions_order_all_streams_and_can_be_given(log):
    with log.write(synced=True) as writer:
        writer.place([(5_010, old_event("a")), (5_020, event("b"))])
    with log.write(synced=True) as writer:
        writer.append([event("a", 2)])

    last = 5_020 + ROW_SPAN
    assert ask(log, "events_after", 5_010, 5) == [(5_020, event("b")), (last, event("a", 2))]
    assert (ask(log, "position"), ask(log, "last_position", "b")) == (last, 5_020)
    assert [ask(log, "position", back) for back in (1, 2, 4)] == [5_020, 5_010, 0]
    spans = [(5_000, 5_020), (5_020, EVERY_ROW)]
    assert ask(log, "changes", spans, 5) == [Change(5_010, "a", 1), Change(last, "a", 2)]
    assert ask(log, "changes", spans, 1) == [Change(5_010, "a", 1)]


def test_runs_are_listed_newest_first_in_pages(log):
    add_run(log, "z", workspace=1, client=7)
    add_run(log, UUID, status="failed", workspace=1)
    add_run(log, "m", workspace=2, client=7)
    add_task(log, "lone")

    def listed(*args, **window):
        return ids(ask(log, "runs", Window(*args, **window)))

    assert listed(10) == ["m", UUID, "z"]
    assert (listed(2), listed(2, before=UUID)) == (["m", UUID], ["z"])
    assert listed(10, "running") == ["m", "z"]
    assert (
        listed(10, tenant_filter=TenantFilter(1)),
        listed(10, tenant_filter=TenantFilter(1, 7)),
    ) == ([UUID, "z"], ["z"])
    assert ask(log, "count_by_status", StreamKind.RUN, None) == {"running": 2, "failed": 1}
    assert ask(log, "count_by_status", StreamKind.RUN, TenantFilter(2)) == {"running": 1}


def test_tasks_are_listed_newest_first_in_pages(log):
    add_task(log, "z", workspace=1)
    add_task(log, UUID, status="failed", workspace=1, client=7)
    add_task(log, "m", workspace=2)

    def listed(*args, **window):
        rows = ask(log, "tasks", Window(*args, **window))
        assert set(ask(log, "plannings", rows)) == {event(row.id, task=row.id) for row in rows}
        return ids(rows)

    assert (listed(2), listed(2, before=UUID)) == (["m", UUID], ["z"])
    assert (listed(10, SUCCESS), listed(10, "failed")) == (["m", "z"], [UUID])
    assert listed(10, tenant_filter=TenantFilter(1, 7)) == [UUID]
    assert ask(log, "count_by_status", StreamKind.TASK, TenantFilter(1)) == {
        SUCCESS: 1,
        "failed": 1,
    }


def test_a_prefix_is_plain_text(log):
    for name in ("0a-named", UUID, "0A-upper", "a%b", "a_b", "axb"):
        add_run(log, name)
    add_task(log, "0a-task")

    def starting(prefix, limit=10, kind=StreamKind.RUN):
        return ask(log, "ids_starting", kind, prefix, limit)

    assert (starting("0a"), starting("0a", 1)) == (["0a-named", UUID], ["0a-named"])
    assert (starting("a%"), starting("a_")) == (["a%b"], ["a_b"])
    assert starting("0a", kind=StreamKind.TASK) == ["0a-task"]


def test_what_is_due_depends_on_the_time_and_the_host(log):
    add_run(log, "idle")
    add_run(log, "later", due_at=9_000)
    add_run(log, "anywhere", due_at=3_000)
    add_run(log, "pinned", due_at=2_000, host=1)
    add_run(log, "recalled", recalled_by=2, updated_at=4_000)

    assert ids(ask(log, "streams_due", 5_000, 1)) == ["pinned", "anywhere"]
    assert ids(ask(log, "streams_due", 5_000, 2)) == ["anywhere", "recalled"]
    assert (ask(log, "next_due", 3_000), ask(log, "next_due", 9_000)) == (9_000, None)
    assert "recalled" not in (old := ids(ask(log, "streams_unchanged_since", 3_999)))
    assert len(old) == 4


def test_a_grants_uses_include_those_of_pruned_tasks(log):
    add_task(log, "early", grant_used=b"g", spend=b"1", spent_at=10)
    add_task(log, "late", grant_used=b"g", spend=b"2", spent_at=30)
    add_task(log, "unrelated", grant_used=b"h", spend=b"3", spent_at=30)
    with log.write(synced=True) as writer:
        use = PrunedUseRow("gone", UUID, b"g", b"4", 40)
        writer.project(Projection(head("gone", kind="pruned"), (), (), [use]))

    assert ask(log, "grant_uses", b"g") == 3
    assert sorted(ask(log, "grant_spends", b"g", 10)) == [(UUID, b"4"), ("late", b"2")]


def test_trials_are_in_the_logs_order_whatever_the_clock_said(log):
    for name, failed, at in (("a", True, 30), ("b", False, 20), ("c", True, 10)):
        add_task(log, name, target=b"t", failed=failed, updated_at=at)

    assert ask(log, "endings", b"t", 2) == [TaskEnding(True, 10), TaskEnding(False, 20)]


def test_a_rival_is_unsettled_or_later_or_pruned_since(log):
    add_task(log, "settled", [b"x"])
    add_task(log, "running", [b"y"], status="running")
    baseline = ask(log, "position")
    add_task(log, "later", [b"z"])

    def rival(*resources, of="mine"):
        return ask(log, "rival", of, resources, baseline)

    assert (rival(b"x"), rival(b"x", b"y"), rival(b"z")) == (None, "running", "later")
    assert rival(b"y", of="running") is rival() is None
    add_run(log, "gone", kind="pruned", pruned_through=baseline + 1)
    assert rival(b"x") == "gone"


def test_erasing_a_stream_takes_what_was_derived_from_it_and_nothing_else(log):
    for name in ("a", "b"):
        add_task(log, name, [b"x"], status="running")
    with log.write(synced=True) as writer:
        writer.save_snapshot(SnapshotRow("a", 1, b"first"))
        writer.save_snapshot(SnapshotRow("a", 2, b"second"))
        writer.append([event("a", 2)])
    assert ask(log, "snapshot", "a") == ("a", 2, b"second")

    with log.write(synced=True) as writer:
        writer.erase("a", 1)
    with log.whole_store() as store:
        store.compact()
        assert store.size_bytes() > 0

    assert ask(log, "events", "a", 0, 10) == [event("a", 2)]
    assert [ask(log, each, "a") for each in ("stream", "task", "snapshot")] == [None] * 3
    assert (ask(log, "rival", "b", [b"x"], 0), ask(log, "rival", "a", [b"x"], 0)) == (None, "b")


def test_a_derived_row_without_its_event_is_misplaced(log):
    with log.write(synced=True) as writer:
        writer.append([event("a"), event("sound"), old_event("old")])
        for stream, sequence in (("a", ROW_SPAN + 1), ("sound", 2), ("old", 2)):
            writer.project(Projection(head(stream), [task(f"in {stream}", stream, sequence)], ()))

    assert sorted(ask(log, "misplaced_streams")) == ["a", "old"]
    assert len(ask(log, "tasks", Window(10))) == 3


def test_a_retired_store_refuses_even_those_who_had_it_open(log, other):
    with log.write(synced=True) as writer:
        writer.set_retired(True)

    with pytest.raises(StoreError, match="store_moved"):
        add_run(other, "a")

    with log.write(synced=True) as writer:
        writer.append([event("", 2)])
        writer.set_retired(False)
    assert add_run(other, "a") == ask(log, "stream", "a")


def test_a_lease_is_alive_to_others_until_its_journal_closes(connect, other):
    holder = connect()
    lease = holder.leases.take("a")

    assert lease.lock.is_held
    assert [other.leases.is_alive(name, "a") for name in (lease.name, "unknown")] == [True, False]
    holder.close()
    assert not other.leases.is_alive(lease.name, "a")


def test_one_lease_serves_every_stream_and_its_holder_knows_which(log):
    lease = log.leases.take("a")
    assert log.leases.take("b") is lease

    log.leases.give_back(lease, "a", retire=False)

    assert [log.leases.is_alive(lease.name, each) for each in "ab"] == [False, True]
    assert log.leases.take("c") is lease


def test_a_retired_lease_takes_no_more_and_ends_with_its_last_stream(log, other):
    old = log.leases.take("a")
    log.leases.take("b")

    log.leases.give_back(old, "a", retire=True)
    new = log.leases.take("c")

    assert new.name != old.name
    assert other.leases.is_alive(old.name, "b")
    log.leases.give_back(old, "b", retire=False)
    assert not other.leases.is_alive(old.name, "b")
    assert other.leases.is_alive(new.name, "c")


def test_an_announced_append_becomes_news(log, other, monkeypatch):
    # Otherwise each second is news as well.
    monkeypatch.setattr("melra.log.postgres.listener.POLL_SECONDS", 1e9)
    monkeypatch.setattr("melra.log.sqlite.store.time", Mock(wraps=time, monotonic=lambda: 0))
    before = until(other.news)

    with log.write(synced=True) as writer:
        writer.append([event("a")])
        writer.announce()

    until(lambda: other.news() != before)


def test_a_copy_has_nothing_that_was_written_once_it_had_begun(log, connect, tmp_path):
    (path := tmp_path / "copy.sqlite").touch()
    before = ask(log, "position")

    with log.whole_store() as store:
        store.copy_to(path, lambda: add_task(connect(), UUID))

    with closing(SqliteStore.open(path)) as copy:
        assert copy.begin_reading().position() == before < ask(log, "position")


def test_a_copy_is_sqlite_with_the_same_rows(log, tmp_path):
    add_task(log, UUID, [b"x"], target=b"t")
    (path := tmp_path / "copy.sqlite").touch()

    with log.whole_store() as store:
        store.copy_to(path, lambda: None)

    with closing(SqliteStore.open(path)) as copy:
        reader = copy.begin_reading()
        assert reader.events_after(0, 10) == ask(log, "events_after", 0, 10)
        assert reader.projection(UUID) == ask(log, "projection", UUID)
