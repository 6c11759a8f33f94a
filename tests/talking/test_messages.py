"""Messages: in order, once, and kept until they are received."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

import melra
from melra.core.decide import talking
from tests.pipeline.world import RUN
from tests.talking.kit import flow, state_of


@dataclass
class Paid:
    cents: int


def chat():
    heard = []
    while (message := melra.receive("say", "bye")).topic == "say":
        heard.append(message.value)
    return heard


def result_of(engine, run_id):
    return engine.handle(run_id).wait(60, until_ended=True).result


@pytest.mark.both_stores
def test_messages_come_oldest_first_and_a_key_only_once(world, engine):
    (wait,) = world.run(chat).waiting
    assert (wait.reason, wait.topics) == ("awaiting_input", ("say", "bye"))
    for value, key in [("a", None), ("a", None), ({"n": 1.0}, "k"), ("other", "k"), (None, None)]:
        engine.send(RUN, "say", value, key=key)
    engine.send(RUN, "bye")
    assert world.run(chat).result == ["a", "a", {"n": 1.0}, None]
    engine.send(RUN, "say", "again", key="k")
    with pytest.raises(melra.Refused, match="has ended as verified_complete"):
        engine.send(RUN, "say", "late")


def test_a_message_on_another_topic_is_kept_and_does_not_wake_the_run(world, engine, caplog):
    def body():
        return [melra.receive(topic).value for topic in ("first", "second")]

    world.run(body)
    engine.send(RUN, "second", 2)
    engine.send(RUN, "misspelt", 0)
    assert world.now.status == "awaiting_input"
    engine.send(RUN, "first", 1)
    assert world.run(body).result == [1, 2]
    assert "1 of its messages not received, on: misspelt" in caplog.text


@pytest.mark.both_stores
@pytest.mark.parametrize("kind", ["plain", "async"])
def test_two_runs_talk(world, engine, kind):
    def plain(other: str, first: bool) -> list[int]:
        heard = []
        for n in range(30):
            if first:
                melra.send(other, "ball", n)
            heard.append(melra.receive("ball").value)
            if not first:
                melra.send(other, "ball", -n)
        return heard

    async def awaited(other: str, first: bool) -> list[int]:
        heard = []
        for n in range(30):
            if first:
                await melra.send(other, "ball", n)
            heard.append((await melra.receive("ball")).value)
            if not first:
                await melra.send(other, "ball", -n)
        return heard

    player = flow(plain if kind == "plain" else awaited)
    engine.start(player, "a", False, run_id="b")
    engine.start(player, "b", True, run_id="a")
    assert result_of(engine, "a") == [-n for n in range(30)]
    assert result_of(engine, "b") == [*range(30)]


@pytest.mark.both_stores
def test_senders_in_other_engines_lose_and_reorder_nothing(machine, world, engine):
    engine.start(flow(chat), run_id=RUN)

    def send_all(name):
        with machine.open_engine() as other:
            for n in range(40):
                other.send(RUN, "say", [name, n])
                other.send(RUN, "say", ["either", n], key=str(n))

    with ThreadPoolExecutor() as pool:
        [*pool.map(send_all, "xy")]
    engine.send(RUN, "bye")
    heard = result_of(engine, RUN)
    for name in ("x", "y", "either"):
        assert [n for who, n in heard if who == name] == [*range(40)]


def test_run_goes_on_while_a_child_has_more_to_say(world):
    @flow
    def reporter(parent: str) -> None:
        for n in range(3):
            melra.sleep(0.15 * (n == 2))
            melra.send(parent, "say", n)
        melra.send(parent, "bye")

    def parent():
        melra.spawn(reporter, melra.current().run_id)
        return chat()

    assert world.run(parent).result == [0, 1, 2]


def test_a_replay_sends_nothing_again_and_a_run_may_send_to_itself(world):
    def body():
        melra.send(RUN, "say", "once")
        melra.ask("Go on?")
        melra.send(RUN, "bye")
        return chat()

    world.run(body)
    world.answer()
    assert world.run(body).result == ["once"]


def test_a_refused_send_is_raised_in_the_body_on_every_replay(world, engine):
    engine.run(melra.workflow(name="ends")(lambda: None), run_id="ended")
    codes = []

    def body():
        for to in ("ended", "later"):
            try:
                melra.send(to, "say")
            except (melra.Refused, melra.NotFound) as refusal:
                codes.append(refusal.code)
        melra.ask("Go on?")

    world.run(body)
    engine.run(flow(chat), run_id="later")
    world.run(body)
    assert codes == ["workflow_closed", "workflow_not_found"] * 2
    assert not state_of(engine, "later").run.inbox.letters


def test_a_timeout_is_its_own_outcome_and_leaves_a_late_message_for_the_next(world, engine):
    def body():
        outcomes = []
        for timeout in (0, 0.02, None):
            try:
                outcomes.append(melra.receive("say", timeout=timeout).value)
            except melra.TimedOut:
                outcomes.append("timed out")
        return outcomes

    world.run(body)
    engine.send(RUN, "say", None)
    assert world.run(body).result == ["timed out", "timed out", None]


@pytest.mark.parametrize(("sent_after_s", "outcome"), [(5, "in time"), (15, "timed out")])
def test_what_counts_is_when_it_was_sent_and_not_when_the_run_was_driven(
    world, engine, monkeypatch, sent_after_s, outcome
):
    def body():
        try:
            return melra.receive("say", timeout=10).value
        except melra.TimedOut:
            return melra.receive("say") and "timed out"

    world.run(body)
    monkeypatch.setattr("melra.clock._skipped_ms", sent_after_s * 1000)
    engine.send(RUN, "say", "in time")
    monkeypatch.setattr("melra.clock._skipped_ms", 20_000)
    assert world.run(body).result == outcome


def test_a_receive_that_is_cancelled_loses_no_message(world, engine):
    """Both take their message in one commit, and the body hears only of the first."""

    async def body():
        await melra.ask("Go on?")
        tasks = [asyncio.ensure_future(melra.receive(topic)) for topic in "ab"]
        done, (loser,) = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        loser.cancel()
        return [done.pop().result().value, *[(await melra.receive("b")).value for _ in "12"]]

    world.run(body)
    for topic, value in ("a0", "b1", "b2"):
        engine.send(RUN, topic, value)
    world.answer()
    assert world.run(body).result == ["0", "1", "2"]
    assert "workflow.message_put_back" in [event["type"] for event in engine.events(RUN)]


def test_a_body_ends_though_it_has_cancelled_a_receive_that_was_waiting(engine):
    @flow
    async def impatient() -> str:
        try:
            return (await asyncio.wait_for(melra.receive("say"), 0.05)).value
        except TimeoutError:
            return "nothing came"

    engine.start(impatient, run_id=RUN)
    assert result_of(engine, RUN) == "nothing came"


def test_polling_with_wait_for_loses_and_repeats_nothing(world, engine):
    @flow
    async def poll() -> list[int]:
        heard = []
        while len(heard) < 60:
            try:
                heard.append((await asyncio.wait_for(melra.receive("n"), 0.001)).value)
            except TimeoutError:
                continue
        return heard

    engine.start(poll, run_id=RUN)
    for n in range(60):
        engine.send(RUN, "n", n)
    assert result_of(engine, RUN) == [*range(60)]


def test_the_threads_of_a_map_never_take_one_message_twice(world, engine):
    item = melra.workflow(name="takes")(lambda _: [melra.receive("n").value for _ in range(10)])

    def body():
        melra.ask("Go on?")
        taken = item.map(range(8))
        melra.ask("And on?")
        return taken

    world.run(body)
    for n in range(80):
        engine.send(RUN, "n", n)
    for name in ("ask", "ask#2"):
        world.answer(name=name)
        run = world.run(body)
    assert sorted(n for its in run.result for n in its) == [*range(80)]
    assert all(its == sorted(its) for its in run.result)


def test_a_receive_that_new_code_has_dropped_takes_nothing(world, engine):
    world.run(lambda: melra.receive("say").value)
    engine.send(RUN, "say", "kept")
    inner = melra.workflow(name="moved")(lambda: melra.receive("say").value)
    assert world.run(lambda: inner()).result == "kept"


def test_a_message_is_rebuilt_by_returns_and_one_that_does_not_fit_can_be_passed_over(
    world, engine
):
    def body():
        while True:
            try:
                return melra.receive("paid", returns=Paid).value.cents
            except melra.UsageError as error:
                assert error.code == "message_unusable"  # noqa: PT017

    world.run(body)
    engine.send(RUN, "paid", "nonsense")
    engine.send(RUN, "paid", {"cents": 5})
    assert world.run(body).result == 5


def test_a_full_inbox_refuses_until_there_is_room(world, engine, monkeypatch):
    monkeypatch.setattr(talking, "MAX_MESSAGES", 2)
    world.run(chat)
    engine.send(RUN, "say", 1)
    engine.send(RUN, "say", 2)
    with pytest.raises(melra.Refused, match="inbox_full"):
        engine.send(RUN, "bye")
    world.run(chat)
    engine.send(RUN, "bye")
    assert world.run(chat).result == [1, 2]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("nobody", "say"), "no run is 'nobody'"),
        ((RUN, ""), "topic of send must be text"),
        ((RUN, "say", object()), "cannot be stored"),
        ((RUN, "say", 1, 5), "key of send must be text"),
    ],
)
def test_a_send_that_is_wrong_says_how(world, engine, arguments, said):
    world.run(chat)
    with pytest.raises(melra.MelraError, match=said):
        engine.send(*arguments)


def test_a_messages_value_is_sealed_and_is_masked_in_errors(machine, world, engine):
    secret = "tok_4f9a1c77e2b04d"

    def body():
        raise melra.Fail(f"refused {melra.receive('token').value}")

    world.run(body)
    engine.send(RUN, "token", secret, key=secret)
    world.raises(melra.RunFailed, body)
    assert secret not in str(engine.events(RUN))
    assert not any(
        secret.encode() in f.read_bytes() for f in machine.home.rglob("*") if f.is_file()
    )


@pytest.mark.anyio
async def test_the_async_engine_sends_follows_and_forks(machine):
    @flow
    async def echo() -> None:
        await melra.emit("echo", (await melra.receive("say")).value)

    async with machine.open_engine(melra.AsyncEngine) as engine:
        await engine.start(echo, run_id=RUN)
        await engine.send(RUN, "say", "hello")
        assert [each.value async for each in engine.follow(RUN)] == ["hello"]
        fork = await engine.fork(RUN, "melra.receive#1")
        assert (await engine.resume(fork.id)).status == "verified_complete"
