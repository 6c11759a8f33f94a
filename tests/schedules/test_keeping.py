"""What workers enqueue as time passes. The store's clock is the test's, and nothing is driven."""

from contextlib import closing
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

import melra
from melra import clock
from melra.api.finding import RunFilter, find_runs
from melra.api.schedules import asking, keeping
from melra.api.schedules.keeping import Keeper
from melra.core import schedules as rules
from melra.engine import schedules
from melra.engine.runtime import Runtime
from melra.engine.settings import Settings
from melra.log.backup import back_up
from melra.log.journal import Journal
from melra.log.sqlite.store import SqliteStore
from melra.spec.cron import time_of

START, MINUTE = time_of(datetime(2026, 1, 1, tzinfo=UTC)), 60_000


class World:
    """Times are minutes after `START`."""

    def __init__(self, runtime):
        runtime.ensure_store()
        self.runtime, self.now, self.said = runtime, START + 1, []
        runtime.journal.now = lambda: self.now

    def declared(self, *cron, limit=None, **options):
        before = clock.now()
        while clock.now() == before:
            pass  # so that it is later than the one before
        flow = melra.workflow(name="kept", limit=limit)(lambda at: None)
        melra.schedule(*cron, **options)(flow)
        return schedules.loaded()["kept"]

    def worker(self, *cron, **options):
        self.look(keeper := Keeper(self.runtime, self.declared(*cron, **options), self.said.append))
        return keeper

    def look(self, keeper):
        while (next_at := keeper.look()) == self.now:
            pass
        return next_at

    def skip_to(self, minute):
        self.now = START + int(minute * MINUTE)

    def work_until(self, minute, *keepers):
        while (next_at := min(map(self.look, keepers))) <= START + minute * MINUTE:
            self.now = next_at
        self.skip_to(minute)

    def set_paused(self, paused):
        asking.set_paused(self.runtime, {}, "kept", "ada", paused=paused)

    @property
    def fired(self):
        runs = find_runs(self.runtime.journal, RunFilter(labels=(("schedule", "kept"),)))
        times = (time_of(datetime.fromisoformat(run.id.partition("@")[2])) for run in runs)
        return [(at - START) / MINUTE for at in times][::-1]

    @property
    def events(self):
        return self.runtime.journal.stream(schedules.stream_of_schedule("kept")).state.sequence


@pytest.fixture
def world(machine):
    with Runtime(Settings.from_environment(machine.env), long_lived=True) as runtime:
        yield World(runtime)


POLICIES = [("all", [3, 4, 5, 6]), ("latest", [6]), ("none", [])]


@pytest.mark.both_stores
@pytest.mark.parametrize(("missed", "caught_up"), POLICIES)
def test_after_downtime_the_policy_says_what_is_fired(world, missed, caught_up):
    world.work_until(2.5, world.worker(every=60, missed=missed))
    assert world.events == 1
    world.skip_to(6.5)
    workers = [world.worker(every=60, missed=missed) for _ in range(2)]
    world.work_until(8, *workers)
    assert world.fired == [1, 2, *caught_up, 7, 8]


@pytest.mark.parametrize(("missed", "caught_up"), POLICIES)
def test_a_short_freeze_misses_nothing_and_a_long_one_is_downtime(world, missed, caught_up):
    world.work_until(1.6, worker := world.worker("* * * * *", missed=missed))
    world.skip_to(2.4)
    world.look(worker)
    world.skip_to(6.5)
    world.work_until(7, worker)
    assert world.fired == [1, 2, *caught_up, 7]


def test_a_new_worker_does_not_pass_over_what_another_is_about_to_fire(world):
    world.work_until(2.9, slow := world.worker(every=60, missed="none"))
    world.skip_to(3.1)
    world.worker(every=60, missed="none")
    assert world.fired == [1, 2]
    world.look(slow)
    assert world.fired == [1, 2, 3]


def test_what_was_passed_over_stays_so_under_another_policy(world):
    world.worker(every=300, missed="none")
    world.skip_to(17)
    world.worker(every=300, missed="none")
    world.skip_to(26)
    world.worker(every=300, missed="all")
    assert world.fired == [20, 25]


@pytest.mark.both_stores
def test_what_falls_in_a_pause_is_not_missed_and_what_fell_around_it_is(world):
    world.worker(every=60, missed="all")
    for minute, paused in ((2.5, True), (4.5, False), (5.5, True), (6.2, True)):
        world.skip_to(minute)
        world.set_paused(paused)
    world.work_until(7.5, worker := world.worker(every=60, missed="all"))
    assert world.fired == []
    world.set_paused(False)
    world.work_until(9, worker)
    assert world.fired == [1, 2, 5, 8, 9]
    assert schedules.recorded(world.runtime.journal, "kept").pauses == ()
    world.worker(every=60, missed="all")
    assert world.fired == [1, 2, 5, 8, 9]


@pytest.mark.both_stores
def test_the_later_declaration_wins_and_the_other_follows_it(world):
    stale = world.declared(every=120)
    world.work_until(2.5, old := world.worker(every=60))
    new, late = world.worker(every=180), Keeper(world.runtime, stale, world.said.append)
    world.work_until(9, old, late, new)
    assert world.fired == [1, 2, 3, 6, 9]
    assert ["follows that" in each for each in world.said] == [True, True]
    world.work_until(12, old)
    assert world.fired == [1, 2, 3, 6, 9, 12]


def test_a_rollback_wins_over_a_release_that_declares_after_it(world):
    world.work_until(1, world.worker(every=60))
    release = world.declared(every=180)
    rollback, late = world.worker(every=60), Keeper(world.runtime, release, world.said.append)
    world.work_until(3, late, rollback)
    assert world.fired == [1, 2, 3]


@pytest.mark.both_stores
def test_in_a_backup_it_is_paused(world, tmp_path):
    world.work_until(1, world.worker(every=60))
    back_up(
        world.runtime.journal,
        world.runtime.settings.home,
        tmp_path / "copy.sqlite",
        world.now,
        "now",
    )

    with closing(SqliteStore.open(tmp_path / "copy.sqlite")) as store:
        copy = Journal(store, world.runtime.journal.keys)
        assert schedules.recorded(copy, "kept").paused_at is not None
    assert schedules.recorded(world.runtime.journal, "kept").paused_at is None


def test_a_new_timing_catches_up_only_on_what_the_old_one_had_too(world):
    world.worker(every=120, missed="all")
    world.skip_to(16)
    world.work_until(18, world.worker("*/3 * * * *", missed="all"))
    assert world.fired == [6, 12, 18]


def test_a_catching_up_is_bounded_and_says_how_to_get_the_rest(world, monkeypatch):
    monkeypatch.setattr(rules, "MAX_OCCURRENCES", 3)
    world.worker(every=60, missed="all")
    world.skip_to(100.5)
    for _ in range(2):
        world.worker(every=60, missed="all")
    assert world.fired == [98, 99, 100]
    (said,) = world.said
    assert "`melra schedule backfill kept` with times up to 2026-01-01T01:37:00Z" in said


def test_a_checkpoint_is_rare_and_loses_nothing(world, monkeypatch):
    monkeypatch.setattr(keeping, "_OCCURRENCES_UNSETTLED", 10)
    world.work_until(25, world.worker(every=60, missed="all"))
    assert world.events == 3
    world.skip_to(28)
    world.worker(every=60, missed="all")
    assert world.fired == list(range(1, 29))


def test_a_clock_that_steps_back_fires_nothing_twice(world):
    world.work_until(3.5, worker := world.worker(every=60))
    world.skip_to(1.5)
    world.work_until(4, worker)
    assert world.fired == [1, 2, 3, 4]


@pytest.mark.both_stores
def test_an_id_that_another_release_takes_first_has_fired(world, machine):
    def key(at):
        """It is called after the worker has found the id to be free."""
        if at.minute == 1:
            other = melra.workflow(name="other")(lambda: None)
            with machine.engine() as engine:
                engine.enqueue(other, run_id="kept@2026-01-01T00:01:00Z")
        return "all"

    world.work_until(2, world.worker(every=60, limit=melra.Limit("raced", 1, key=key)))
    assert world.fired == [2]


def test_a_removed_schedule_fires_only_for_later_code_and_has_missed_nothing(world):
    def worker():
        scheduled = world.declared(every=60, missed="all")
        terms = replace(scheduled.terms, declared_at=world.now)
        return Keeper(world.runtime, scheduled._replace(terms=terms), world.said.append)

    first, slow_to_start = worker(), worker()
    world.work_until(2.5, first)
    asking.remove(world.runtime, "kept", "ada")
    world.work_until(5.5, first, slow_to_start)
    assert world.fired == [1, 2]
    world.work_until(7.5, worker(), first)
    assert world.fired == [1, 2, 6, 7]
