"""A row holds many events, some of them as compounds, and each can be found by itself."""

import json

import pytest

import melra
from melra.api.feed import Feed
from melra.log import codec
from melra.log.store import ROW_SPAN
from tests.engine.harness import DONE
from tests.log.stored import frame_holding, frames, opened
from tests.support.documents import info, node
from tests.upkeep.stores import engine_of

pytestmark = pytest.mark.both_stores


@melra.mutation
async def framed_echo(text: str) -> str:
    return text


@melra.workflow
async def framed(count: int, size: int) -> int:
    texts = [f"{number}".ljust(size) for number in range(count)]
    await framed_echo("alone")
    return len("".join(await framed_echo.map(texts, concurrency=count)))


def run(machine, count=3, size=1, run_id="run"):
    """Gives its events."""
    with engine_of(machine) as engine:
        assert engine.run(framed, count, size, run_id=run_id).status == DONE
        return engine.events(run_id)


def drain(feed, limit=500):
    return [entry.event for page in iter(lambda: feed.read(limit), []) for entry in page]


@pytest.mark.parametrize(("count", "size"), [(400, 3), (8, 30_000)], ids=["many", "large"])
def test_a_commit_too_big_for_one_frame_is_cut_and_reads_back_whole(machine, count, size):
    events = run(machine, count, size)

    with opened(machine) as journal, journal.read() as reader:
        rows = reader.events("run", 0, 10_000)
        stored = [len(codec.decode_stored(journal.keys, row)) for row in rows]
        shown = [len(codec.decode_row(journal.keys, row)) for row in rows]
    assert max(stored) == 256 if count > 256 else max(stored) > 1
    assert max(shown) <= ROW_SPAN
    assert max(len(row.payload) for row in rows) < (64 << 10) + size + 1000
    assert [each["sequence"] for each in events] == list(range(1, sum(shown) + 1))
    planned = [each["data"]["taskId"] for each in events if each["type"] == "task.planned"]
    listed = machine.melra("tasks", "--limit", 1000)["tasks"]
    assert [task["id"] for task in listed] == planned[::-1]
    assert {task["status"] for task in listed} == {"verified_success"}
    assert machine.melra("log", "verify")["problems"] == []
    assert machine.melra("log", "prune", "--older-than", "0s")["workflows"] == 1
    assert machine.sql("SELECT id FROM tasks") == []


def test_a_run_is_read_on_from_any_event(machine):
    events = run(machine)
    assert len(frames(machine, "run")) < len(events) / 2

    with opened(machine) as journal:
        stream = journal.stream("run")
        for after in range(len(events) + 2):
            with journal.read() as reader:
                sequences = [record.sequence for record in stream.records(reader, after)]
            assert sequences == [each["sequence"] for each in events[after:]]
            for limit in (1, 500):
                assert drain(Feed(journal, "run", after=after), limit) == events[after:]


def test_a_feed_begins_with_just_as_many_past_events_as_are_asked_for(machine):
    first, second = run(machine, run_id="first"), run(machine, run_id="second")

    with opened(machine) as journal:
        for last in range(len(first) + len(second) + 3):
            assert drain(Feed(journal, None, last), 7) == (first + second)[::-1][:last][::-1]
            assert drain(Feed(journal, "first", last)) == first[::-1][:last][::-1]


def test_watch_begins_in_the_middle_of_a_compound(machine):
    events = run(machine)
    start = [each["type"] for each in events].index("task.planned")

    watch = machine.spawn("watch", "--last", str(len(events) - start))

    lines = [json.loads(watch.stdout.readline()) for _ in events[start:]]
    assert all(line.pop("cursor") for line in lines)
    assert lines == events[start:]


def test_a_feed_from_an_event_yet_to_come_begins_there(machine):
    run_id = machine.plan(node("a", info()), node("b", info(), "a"))
    with opened(machine) as journal:
        feeds = [Feed(journal, run_id, after=after) for after in range(12)]
        seen = [drain(feed) for feed in feeds]

        machine.resume(run_id)

        events = machine.melra("workflow", "events", run_id)["events"]
        for after, feed in enumerate(feeds):
            assert seen[after] + drain(feed) == events[after:]


def test_a_feed_loses_nothing_of_the_next_run_if_the_one_it_began_in_is_pruned(machine):
    run(machine, run_id="old")
    with opened(machine) as journal:
        feed = Feed(journal, None, 1)
        run_id = machine.plan(node("a", info()))

        assert machine.melra("log", "prune", "--older-than", "0s")["workflows"] == 1

        assert drain(feed) == machine.melra("workflow", "events", run_id)["events"] != []


def test_damage_to_a_frame_costs_a_feed_that_frame_alone_and_is_named_by_its_first_event(machine):
    events = run(machine)
    starts, first = frames(machine, "run"), frame_holding(machine, "run", "task.started")
    machine.sql("UPDATE events SET at = at + 1 WHERE stream = 'run' AND sequence = ?", first)
    sound = events[: first - 1] + events[starts[starts.index(first) + 1] - 1 :]

    (problem,) = machine.melra("log", "verify", exit=2)["problems"]

    assert f"event {first} of run is not what was written" in problem["message"]
    with opened(machine) as journal:
        assert drain(Feed(journal, "run", after=0), 1) == drain(Feed(journal, None, 999)) == sound
