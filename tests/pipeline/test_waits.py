"""`ask`, `sleep` and `now`."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

import melra
from tests.pipeline.world import RUN
from tests.support.machine import until

pytestmark = pytest.mark.both_stores


def test_a_question_shows_its_prompt_and_takes_only_one_of_its_choices(world):
    def body():
        return melra.ask("Ship it?", name="ship", choices=["yes", "no"])

    (wait,) = world.run(body).waiting
    assert (wait.node_id, wait.reason) == ("ship", "awaiting_input")
    assert (wait.prompt, list(wait.choices)) == ("Ship it?", ["yes", "no"])
    with pytest.raises(melra.MelraError, match="not_a_choice"):
        world.answer("perhaps", "ship")
    world.answer("no", "ship")
    assert world.run(body).result == "no"


def test_a_choice_that_waiting_shows_is_the_value_that_the_body_offered(world):
    (wait,) = world.run(lambda: melra.ask("?", choices=[Decimal("1.5"), None])).waiting
    assert list(wait.choices) == [Decimal("1.5"), None]


@pytest.mark.parametrize("value", ["", None, False, "1", 1, b"\0", (1, 2), Decimal("1.10")])
def test_an_answer_is_any_storable_value(world, value):
    world.run(body := lambda: melra.ask("?"))
    world.answer(value)
    assert repr(world.run(body).result) == repr(value)


def test_choices_that_print_alike_are_told_apart(world):
    world.run(body := lambda: melra.ask("?", choices=[1, "1"]))
    world.answer(1)
    assert world.run(body).result == 1


@pytest.mark.parametrize("early", [False, True])
@pytest.mark.parametrize("other", [2, "1", True])
def test_an_equal_answer_does_nothing_and_a_different_one_is_a_conflict(world, early, other):
    world.run(lambda: [melra.ask("?"), melra.ask("?", name="later")])
    name = "later" if early else "ask"
    world.answer(1, name)
    events = world.engine.events(RUN)
    world.answer(1, name)
    with pytest.raises(melra.Conflict):
        world.answer(other, name)
    assert world.engine.events(RUN) == events


def test_an_early_answer_that_is_no_choice_leaves_the_question_open(world):
    world.run(body := lambda: [melra.ask("?"), melra.ask("?", name="later", choices=["a", "b"])])
    world.answer("c", "later")
    world.answer()
    assert [wait.node_id for wait in world.run(body).waiting] == ["later"]
    world.answer("b", "later")
    assert world.run(body).result == ["yes", "b"]


def test_questions_in_a_loop_and_in_scopes_each_get_their_own_answer(world):
    inner = melra.workflow(name="inner")(lambda: melra.ask("?"))

    def body():
        return [call() for _ in range(2) for call in (lambda: melra.ask("?"), inner)]

    while waiting := world.run(body).waiting:
        world.answer(waiting[0].node_id, waiting[0].node_id)
    assert world.now.result == ["ask", "inner#1/ask", "ask#2", "inner#2/ask"]


def test_a_question_that_times_out_fails_the_run_and_takes_no_late_answer(world):
    pay = world.step("pay", undo=world.undo)
    body = melra.workflow(name="flow")(lambda: [pay(), melra.ask("?", timeout=0.02)])
    world.engine.start(body, run_id=RUN)
    until(lambda: world.now.status == "failed")
    with pytest.raises(melra.MelraError):
        world.answer()
    assert isinstance(world.failure(body), melra.TimedOut)
    assert world.effects == ["pay", "undo pay"]


def test_an_answer_given_in_time_counts_even_if_the_run_goes_on_later(world):
    world.run(body := lambda: [melra.ask("?"), melra.ask("?", name="later", timeout=0)])
    world.answer("in time", "later")
    world.answer()
    assert world.run(body).result == ["yes", "in time"]


@pytest.mark.parametrize(
    "call",
    [
        lambda: melra.ask(""),
        lambda: melra.ask(3),
        lambda: melra.ask("?", name="a/b"),
        lambda: melra.ask("?", choices="abc"),
        lambda: melra.ask("?", choices=[object()]),
        lambda: melra.ask("?", timeout=-1),
        lambda: melra.sleep(-1),
        lambda: melra.sleep("1s"),
    ],
)
def test_a_wait_with_a_bad_option_is_a_bug_and_records_nothing(world, call):
    world.raises(melra.UsageError, call)
    assert (world.now.status, dict(world.now.nodes)) == ("suspended", {})


def test_now_is_in_utc_and_is_the_same_on_replay(world):
    def body():
        world.do((melra.now(), melra.now()))
        melra.ask("?")

    before = datetime.now(UTC)
    world.run(body)
    world.run(body)
    first, again = world.effects
    assert first == again
    assert before <= first[0] <= first[1] <= datetime.now(UTC)
    assert first[0].utcoffset() == timedelta(0)


def test_a_sleep_lasts_at_least_its_duration_and_is_not_slept_again(world):
    def body():
        start = melra.now()
        melra.sleep(timedelta(milliseconds=30))
        world.do(melra.now() - start)
        melra.ask("?")

    world.run(body)
    events = world.engine.events(RUN)
    world.run(body)
    assert world.effects[0] >= timedelta(milliseconds=29)
    assert not any("sleep" in str(event) for event in world.engine.events(RUN)[len(events) :])


def test_a_cancel_ends_a_long_sleep_and_nothing_follows_it(world):
    pay = world.step("pay")
    body = melra.workflow(name="flow")(lambda: [melra.sleep(timedelta(days=30)), pay()])
    handle = world.engine.start(body, run_id=RUN)
    until(lambda: world.now.nodes)
    world.engine.cancel(RUN)
    assert (handle.wait().status, world.effects) == ("cancelled", [])


def test_an_answer_after_the_timeout_is_too_late_even_if_nobody_was_driving(world):
    with suppress(melra.RunFailed):
        world.run(body := lambda: melra.ask("?", timeout=0.1))
    deadline = datetime.now(UTC) + timedelta(seconds=0.11)
    until(lambda: datetime.now(UTC) > deadline)
    with suppress(melra.MelraError):
        world.answer()
    assert isinstance(world.failure(body), melra.TimedOut)
