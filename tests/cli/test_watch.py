import json
import signal
from contextlib import ExitStack

import pytest

from melra.api.feed import Feed
from melra.engine.runtime import Runtime
from melra.engine.settings import Settings
from tests.cli.test_looking import SECRET, TELLTALES, TOKEN
from tests.cli.test_prompts import HOSTILE, SPELLED_OUT
from tests.support.documents import definition, info, node, typed


@pytest.fixture
def feed(cli):
    with ExitStack() as stack:

        def open_feed(*arguments, **options):
            runtime = stack.enter_context(Runtime(Settings.from_environment(cli.env)))
            return Feed(runtime.journal, *arguments, **options)

        yield open_feed


def drain(feed):
    return [entry.event for page in iter(feed.read, []) for entry in page]


def events_of(cli, run):
    return cli.melra("workflow", "events", run["id"])["events"]


def test_a_feed_gives_the_last_events_and_then_each_new_one_once(cli, feed):
    first = cli.run(node("a", info()))
    everything, only_first = feed(last=3), feed(first["id"], last=2)
    second = cli.run(*(typed(f"n{number}", "checkpoint") for number in range(200)))
    assert len(events_of(cli, second)) > 500
    assert drain(everything) == events_of(cli, first)[-3:] + events_of(cli, second)
    assert drain(only_first) == events_of(cli, first)[-2:]
    task_id = cli.task(info())["task"]["id"]
    assert {event["aggregateId"] for event in drain(everything)} == {task_id}
    assert drain(everything) == drain(only_first) == []


def test_a_feed_shows_no_secret_and_appends_nothing(cli, feed):
    run = cli.resume(cli.plan(*TELLTALES, name=TOKEN), f"--input=ask={SECRET}", exit=2)
    before = cli.event_count
    shown = drain(feed(last=1000))
    assert [event["sequence"] for event in shown] == [*range(1, run["stateVersion"] + 1)]
    assert cli.event_count == before
    assert SECRET not in json.dumps(shown)
    assert TOKEN not in json.dumps(shown)


@pytest.mark.parametrize("damage", ["payload = x'00'", "at = 'x'", "type = 'x'", "sequence = 'x'"])
def test_a_feed_passes_over_damage(cli, feed, damage):
    broken, headless, sound = (cli.run(node("a", info())) for _ in range(3))
    expected = events_of(cli, sound)
    (second,) = cli.sql("select sequence from events where stream=? order by 1", broken["id"])[1]
    for run, sequence in ((broken, second), (headless, 1)):
        cli.sql(f"update events set {damage} where stream=? and sequence=?", run["id"], sequence)
    shown = drain(feed(last=1000))
    assert shown[-len(expected) :] == expected
    assert (headless["id"], 1) not in [(each["aggregateId"], each["sequence"]) for each in shown]
    sequences = [event["sequence"] for event in drain(feed(broken["id"], last=1000))]
    assert second not in sequences
    assert sequences[-1] == broken["stateVersion"]


def test_a_feed_goes_on_across_a_prune(cli, feed):
    cli.run(node("a", info()))
    watching = feed()
    assert cli.melra("log", "prune", "--older-than", "0s")["workflows"] == 1
    new = cli.run(node("a", info()))
    assert drain(watching) == drain(feed(last=1000)) == events_of(cli, new)


def test_watch_refuses_an_id_that_will_never_be_a_runs(cli):
    run, task = cli.run(node("a", info())), cli.task(info())["task"]
    assert "that is a task" in cli.error("watch", task["id"])
    cli.melra("log", "prune", "--older-than", "0s")
    assert "workflow_pruned" in cli.error("watch", run["id"])


def test_watch_waits_for_its_run_and_its_store_and_ends_on_sigterm(cli):
    watching = cli.spawn("watch", "soon")
    assert "no run is soon yet" in watching.stderr.readline()
    assert not cli.home.exists()
    cli.run(node("other", info()))
    run = cli.melra("workflow", "run", cli.save(definition(node("a", info()))), "--id", "soon")
    expected = events_of(cli, run)
    lines = [json.loads(watching.stdout.readline()) for _ in expected]
    assert len({line.pop("cursor") for line in lines}) == len(lines)
    assert lines == expected
    watching.terminate()
    assert (*watching.communicate(), watching.returncode) == ("", "", 0)


def test_watch_ends_when_its_reader_goes_though_nothing_happens(cli):
    cli.run(node("a", info()))
    watching = cli.spawn("watch", "--last", "1")
    assert json.loads(watching.stdout.readline())["data"]["status"] == "verified_complete"
    watching.stdout.close()
    assert (watching.wait(), watching.stderr.read()) == (0, "")


def test_watch_gives_a_terminal_readable_lines_and_ends_on_ctrl_c(cli, terminal):
    screen = terminal("watch", columns=200)
    screen.expect("Ctrl-C stops.")
    run = cli.run(node("look", info()), name=HOSTILE)
    screen.expect("workflow.status_changed  verified_complete\n")
    screen.process.send_signal(signal.SIGINT)
    text = screen.finish()
    assert SPELLED_OUT in text
    assert f"{run['id'][:8]} task.settled look verified_success" in " ".join(text.split())
