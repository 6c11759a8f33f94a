"""Retries, timeouts and step keys."""

import asyncio
import threading
from datetime import datetime, timedelta
from uuid import UUID

import pytest

import melra
from tests.pipeline.world import RUN, Declined, World
from tests.support.machine import until


@pytest.fixture
def release(world):
    event = threading.Event()
    yield event
    event.set()


def flaky(world, kind, failures, **options):
    @kind(**options)
    def fetch():
        world.do(melra.step_key())
        if len(world.effects) <= failures:
            raise OSError(f"attempt {len(world.effects)}")
        return "fetched"

    return lambda: fetch()


@pytest.mark.parametrize("kind", [melra.read, melra.idempotent])
def test_a_repeatable_step_is_retried_under_one_key_until_it_succeeds(world, kind):
    assert world.run(flaky(world, kind, 2, retries=2, backoff=0)).result == "fetched"
    assert world.effects == [str(UUID(world.effects[0]))] * 3


@pytest.mark.parametrize("kind", [melra.read, melra.idempotent])
@pytest.mark.parametrize("retries", [0, 1, 12])
def test_the_last_failure_is_raised_when_the_retries_are_used_up(world, kind, retries):
    error = world.failure(flaky(world, kind, 99, retries=retries, backoff=0))
    assert (type(error), str(error)) == (OSError, f"attempt {retries + 1}")
    assert len(world.effects) == retries + 1


def test_each_retry_waits_at_least_twice_the_delay_before_it(world):
    @melra.read(retries=3, backoff=timedelta(milliseconds=20))
    def fetch():
        world.do(datetime.now().astimezone())
        raise OSError

    world.failure(lambda: fetch())
    gaps = [b - a for a, b in zip(world.effects, world.effects[1:], strict=False)]
    # The log keeps whole milliseconds.
    floors = [timedelta(milliseconds=delay - 1) for delay in (20, 40, 80)]
    assert all(gap >= floor for gap, floor in zip(gaps, floors, strict=True))


def test_a_cancel_ends_a_long_backoff(world):
    body = melra.workflow(name="flow")(flaky(world, melra.read, 1, retries=1, backoff=60))
    handle = world.engine.start(body, run_id=RUN)
    until(lambda: world.effects)
    world.engine.cancel(RUN)
    assert (handle.wait().status, len(world.effects)) == ("cancelled", 1)


def test_retry_gives_a_failed_step_all_of_its_retries_again(world):
    world.failure(flaky(world, melra.read, 3, retries=1, backoff=0))
    assert (world.engine.retry(RUN).result, len(world.effects)) == ("fetched", 4)


def test_a_read_that_runs_past_its_timeout_raises_timed_out(world, release):
    slow = melra.read(name="slow", timeout=0.02)(lambda: release.wait())
    assert isinstance(world.failure(lambda: slow()), melra.TimedOut)


def test_a_read_that_timed_out_is_retried(world, release):
    @melra.read(timeout=0.2, retries=50, backoff=0)
    def slow():
        world.do("look")
        return release.wait() if len(world.effects) == 1 else "quick"

    assert world.run(lambda: slow()).result == "quick"


def test_a_step_that_ends_within_its_timeout_gives_its_result_or_its_failure(world):
    pay = world.step("pay", timeout=60, fails_on=Declined, raises={"pay:2": Declined()})
    assert isinstance(world.failure(lambda: [pay(1), pay(2)]), Declined)
    assert [node.status for node in world.now.nodes.values()] == ["verified_complete", "failed"]


def overdue(world, release, error=None, **options):
    @melra.mutation(timeout=0.02, fails_on=Declined, **options)
    def pay():
        release.wait()
        if error:
            raise error
        return world.do("pay")

    return lambda: pay()


def test_a_timed_out_mutation_is_in_doubt_until_its_late_result_settles_it(world, release):
    wait = world.parked(body := overdue(world, release))
    with pytest.raises(melra.MelraError, match="running"):
        world.engine.resolve(wait.task_id, melra.NotApplied())
    release.set()
    until(lambda: not world.now.waiting)
    assert (world.run(body).result, world.effects) == ("pay", ["pay"])


def test_a_late_refusal_fails_the_timed_out_mutation_with_that_exception(world, release):
    world.parked(body := overdue(world, release, Declined("late")))
    release.set()
    until(lambda: not world.now.waiting)
    assert repr(world.failure(body)) == "Declined('late')"


def test_a_check_cannot_call_an_attempt_not_applied_while_it_still_runs(world, release):
    body = overdue(world, release, check=lambda: melra.NotApplied())
    assert world.parked(body).task_id == world.parked(body).task_id
    release.set()
    until(lambda: not world.now.waiting)
    assert (world.run(body).result, world.effects) == ("pay", ["pay"])


def test_a_late_result_does_not_replace_what_a_person_resolved(world, release):
    wait = world.parked(body := overdue(world, release))
    world.engine.resolve(wait.task_id, melra.Applied("by hand"))
    before = len(world.engine.events(RUN))
    release.set()
    until(lambda: len(world.engine.events(RUN)) > before)
    assert world.run(body).result == "by hand"


def test_keys_differ_between_calls_items_runs_and_stores(world, tmp_path):
    key = melra.mutation(name="key")(lambda item=0: melra.step_key())

    def body():
        return [key(), key(), key.named("a")(), *key.map([1, 1])]

    keys = world.run(body).result + world.run(body, run_id="other").result
    with melra.Engine(tmp_path / "another") as engine:
        keys += World(engine).run(body).result
    assert len({UUID(each) for each in keys}) == 15


def test_a_check_and_a_fresh_attempt_see_the_first_attempts_key(world):
    def find():
        world.do(melra.step_key())
        return melra.NotApplied()

    @melra.mutation(check=find)
    def pay():
        world.do(melra.step_key())
        if len(world.effects) == 1:
            raise KeyboardInterrupt

    world.raises(KeyboardInterrupt, lambda: pay())
    assert world.run(lambda: pay()).status == "verified_complete"
    assert world.effects == [world.effects[0]] * 3


def test_retry_keeps_the_key_of_an_idempotent_step_which_may_have_landed(world):
    world.failure(flaky(world, melra.idempotent, 1))
    assert world.engine.retry(RUN).result == "fetched"
    assert (len(world.effects), len(set(world.effects))) == (2, 1)


def test_the_key_changes_when_retry_repeats_a_call_that_failed(world):
    world.failure(flaky(world, melra.mutation, 1, fails_on=OSError))
    assert world.engine.retry(RUN).result == "fetched"
    assert len(set(world.effects)) == 2


@pytest.mark.parametrize("kind", [melra.idempotent, melra.mutation])
def test_nothing_follows_the_thread_of_a_timed_out_async_step(world, caplog, kind):
    def save_slowly():
        until(lambda: "cannot be stopped" in caplog.text)
        world.do("saved")

    def check():
        return melra.Applied(None) if world.effects else melra.NotApplied()

    @kind(timeout=0.2, **{"check": check} if kind is melra.mutation else {})
    async def save():
        await asyncio.to_thread(save_slowly)

    async def body():
        try:
            await save()
        except melra.TimedOut:
            world.do("timed out")

    world.run(body)
    assert world.effects == (["saved"] if kind is melra.mutation else ["saved", "timed out"])


def test_an_exception_with_a_code_of_its_own_fails_the_run(world):
    class Local(Exception):
        def __str__(self):
            return f"declined: {self.lock.locked()}"

    error = Local()
    error.code, error.message, error.lock = 402, None, threading.Lock()
    failure = world.failure(lambda: world.step("look", melra.read, raises={"look": error})())
    assert (isinstance(failure, melra.StepFailed), failure.code) == (True, 402)
    assert "declined" in world.now.error
