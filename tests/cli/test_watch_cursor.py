"""A reader that keeps a line's cursor misses nothing while it is down."""

import json
import shutil

import pytest

from melra.api.feed import Feed
from melra.engine.runtime import Runtime
from melra.engine.settings import Settings
from melra.log import bookmarks
from melra.log.bookmarks import Cursors
from tests.engine.harness import QuickMachine
from tests.postgres.test_durability import ending_waits
from tests.postgres.test_writers import in_flight
from tests.support.documents import definition, info, node


@pytest.fixture
def machine(tmp_path, database):
    made = QuickMachine(tmp_path, database)
    yield made
    made.close()


def runtime_of(machine):
    return Runtime(Settings.from_environment(machine.env))


def drain(feed):
    return [entry for page in iter(feed.read, []) for entry in page]


def lines(machine, run_id=None, after=None):
    """Each event with its cursor, as a new process finds them."""
    with runtime_of(machine) as runtime:
        with (journal := runtime.journal).read() as reader:
            cursors = Cursors(journal.keys, reader, run_id)
        feed = Feed(journal, run_id, 10**6, after=after and cursors.bookmark_of(after))
        return [(entry.event, cursors.text_of(entry.bookmark)) for entry in drain(feed)]


def events(machine, run_id=None, after=None):
    return [event for event, _ in lines(machine, run_id, after)]


def look(machine, name):
    path = machine.save(definition(node("a", info())))
    return machine.melra("workflow", "run", path, "--id", name)["id"]


@pytest.mark.parametrize("run_id", [None, "first"])
def test_it_goes_on_exactly_after_any_line(machine, run_id):
    look(machine, "first")
    look(machine, "second")
    shown, cursors = zip(*lines(machine, run_id), strict=True)

    for number, cursor in enumerate(cursors, 1):
        assert events(machine, run_id, cursor) == list(shown[number:])


@pytest.mark.both_stores
def test_a_killed_watch_goes_on_from_its_last_line(machine):
    look(machine, "first")
    watching = machine.spawn("watch", "--last", "1000")
    read = [json.loads(watching.stdout.readline()) for _ in range(4)]
    watching.kill()
    look(machine, "second")
    expected = events(machine)

    watching = machine.spawn("watch", "--after", read[-1]["cursor"])
    while read[-1]["id"] != expected[-1]["id"]:
        read.append(json.loads(watching.stdout.readline()))

    # On PostgreSQL it may repeat some, if other transactions were open.
    assert list(dict.fromkeys(line["id"] for line in read)) == [each["id"] for each in expected]


def test_a_cursor_that_does_not_fit_is_refused(machine, tmp_path):
    look(machine, "first")
    look(machine, "second")
    of_store, of_run = (lines(machine, each)[-1][1] for each in (None, "first"))
    (tmp_path / "other").mkdir()
    other = QuickMachine(tmp_path / "other")

    for garbled in ("", "42", "é", f'"{of_store}"', of_store[:-3], of_store.swapcase()):
        assert "cursor_invalid" in machine.error("watch", "--after", garbled)
    assert "watching one run" in machine.error("watch", "--after", of_run)
    assert "watching another run" in machine.error("watch", "second", "--after", of_run)
    assert "watching every run" in machine.error("watch", "first", "--after", of_store)
    assert "another store" in other.error("watch", "--after", of_store)
    other.home.mkdir(mode=0o700)
    shutil.copy(machine.home / "payload.key", other.home)
    look(other, "first")
    assert "another store" in other.error("watch", "--after", of_store)


def test_it_says_what_a_prune_has_taken_and_goes_on(machine):
    look(machine, "read")
    cursor = lines(machine)[-1][1]
    look(machine, "unread")
    machine.melra("log", "prune", "--older-than", "0s")
    look(machine, "later")

    watching = machine.spawn("watch", "--after", cursor)

    assert watching.stderr.readline().endswith("after that cursor, of runs or tasks: 1\n")
    assert "may repeat events" in watching.stderr.readline()
    first = json.loads(watching.stdout.readline())
    assert (first["aggregateId"], first["sequence"]) == ("later", 1)


@pytest.mark.parametrize("rows_to_fall_back", [1, 12])
def test_a_restored_store_gives_all_that_has_taken_the_place_of_what_was_read(
    machine, monkeypatch, rows_to_fall_back
):
    monkeypatch.setattr(bookmarks, "_ROWS_TO_FALL_BACK", rows_to_fall_back)
    for number in range(4):
        look(machine, f"old-{number}")
    machine.call("log", "backup", str(backup := machine.root / "backup.sqlite"))
    before = lines(machine)[-1][1]
    look(machine, "lost")
    # As for a reader who keeps up, and so has a fallback that is near.
    of_store = lines(machine, after=lines(machine)[-2][1])[-1][1]
    of_run = lines(machine, "lost")[-1][1]
    for path in machine.home.glob("melra.sqlite*"):
        path.unlink()
    shutil.copy(backup, machine.home / "melra.sqlite")
    look(machine, "lost")
    look(machine, "new")
    anew = events(machine, "lost") + events(machine, "new")

    given = events(machine, after=of_store)

    assert events(machine, after=before) == given[-len(anew) :] == anew
    assert (given == events(machine)) == (rows_to_fall_back == 1)
    assert events(machine, "lost", of_run) == events(machine, "lost")


def test_a_cursor_goes_with_its_store(machine, cluster):
    look(machine, "first")
    cursor = lines(machine)[-1][1]
    machine.melra("log", "copy", "--to", url := cluster.new_database().url())
    machine.env["MELRA_DATABASE_URL"] = url
    look(machine, "second")

    assert events(machine, after=cursor) == events(machine, "second")


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_row_that_lands_behind_a_kept_cursor_is_given(machine):
    slow, quick = (machine.plan(node("a", info())) for _ in range(2))
    with runtime_of(machine) as runtime, in_flight(runtime, slow):
        machine.melra("workflow", "pause", quick)
        last, cursor = lines(machine)[-1]

    assert last["aggregateId"] == quick
    assert events(machine, slow)[-1] in events(machine, after=cursor)
    assert events(machine, slow)[-1]["sequence"] == last["sequence"]


@pytest.mark.long
@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_nothing_is_missed_once_a_failover_has_given_positions_out_again(machine, cluster):
    run_id = machine.plan(node("a", info()))
    with machine.open_engine() as engine, runtime_of(machine) as runtime:
        feeds = [Feed(runtime.journal, each) for each in (None, run_id)]
        with cluster.failing_over():
            ending_waits(cluster, lambda: engine.pause(run_id))
            kept = [lines(machine, each)[-1][1] for each in (None, run_id)]
            assert all(map(drain, feeds))
        machine.melra("workflow", "cancel", run_id)
        live = [[entry.event for entry in drain(feed)] for feed in feeds]

    whole = events(machine, run_id)
    since = whole[[event["type"] for event in whole].index("workflow.cancelled") :]
    assert [given[-len(since) :] for given in live] == [since, since]
    for each, cursor in zip((None, run_id), kept, strict=True):
        assert events(machine, each, cursor)[-len(since) :] == since
