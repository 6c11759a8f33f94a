"""Bodies whose replay could easily do the wrong thing."""

import asyncio

import pytest

import melra
from tests.support.machine import until


class Declined(Exception):
    pass


def test_each_call_is_undone_by_the_undo_that_was_declared_with_it(engine):
    refunded = []

    @melra.workflow
    def bill(account):
        melra.mutation(name="pay", undo=lambda _: refunded.append(account))(lambda: None)()

    @melra.workflow
    def flow():
        bill("alpha")
        bill("bravo")
        raise melra.Fail

    with pytest.raises(melra.RunFailed):
        engine.run(flow)
    assert refunded == ["bravo", "alpha"]


def test_retry_is_refused_once_the_body_has_acted_on_the_failure(engine):
    calls = []

    @melra.mutation(fails_on=Declined)
    def act(name):
        calls.append(name)
        if name == "ship":
            raise Declined from KeyError("root")

    @melra.workflow
    def flow():
        act("lock")
        try:
            act("ship")
        finally:
            act("unlock")

    with pytest.raises(melra.RunFailed) as failed:
        engine.run(flow, run_id="r")
    assert isinstance(failed.value.__cause__.__cause__, KeyError)
    with pytest.raises(melra.MelraError, match="further steps"):
        engine.retry("r")
    assert calls == ["lock", "ship", "unlock"]


def test_gathered_coroutines_get_the_same_results_on_replay(engine):
    issued, seen = [], []

    @melra.read
    async def look(name):
        while name == "slow" and not issued:
            await asyncio.sleep(0.001)

    @melra.mutation
    async def issue():
        issued.append(len(issued))
        return issued[-1]

    async def errand(name):
        await look(name)
        return await issue()

    @melra.workflow
    async def flow():
        seen.append(await asyncio.gather(errand("slow"), errand("quick")))
        await melra.ask("Done?")

    for _ in range(2):
        engine.run(flow, run_id="r")
    assert (seen, issued) == ([[1, 0], [1, 0]], [0, 1])


def test_a_timer_that_the_body_no_longer_reaches_wakes_nobody(engine):
    def asking(name, timeout):
        return melra.workflow(name="flow")(lambda: melra.ask("?", name=name, timeout=timeout))

    engine.run(asking("old", 0.2), run_id="r")
    engine.start(asking("new", None), run_id="r").wait(60)
    assert "wakeAt" not in engine.events("r")[-2]["data"]
    assert engine.events("r")[-2]["type"] == "workflow.body_waiting"


def test_a_question_may_share_its_name_with_a_step(engine):
    review = melra.read(name="review")(lambda: "looked")
    flow = melra.workflow(name="flow")(lambda: [review(), melra.ask("?", name="review")])
    engine.run(flow, run_id="r")
    engine.answer("r", "review", "fine")
    assert engine.run(flow, run_id="r").result == ["looked", "fine"]


def test_an_answer_that_does_not_fit_can_be_given_again(engine):
    flow = melra.workflow(name="flow")(lambda: melra.ask("?", name="count", returns=int))
    engine.run(flow, run_id="r")
    engine.answer("r", "count", "ten")
    with pytest.raises(melra.UsageError, match="Answer it again"):
        engine.run(flow, run_id="r")
    engine.answer("r", "count", "10")
    assert engine.run(flow, run_id="r").result == 10


@pytest.mark.parametrize("use", [bool, lambda call: call == "yes", lambda call: None])
def test_a_call_that_is_not_awaited_suspends_the_run(engine, use):
    @melra.workflow
    async def flow():
        use(melra.ask("Pay?", name="pay"))

    with pytest.raises(melra.UsageError, match="pay was called and not awaited"):
        engine.run(flow, run_id="r")
    assert engine.get("r").status == "suspended"


def test_a_plain_workflow_may_not_sleep_on_an_event_loop(engine):
    nap = melra.workflow(name="nap")(lambda: melra.sleep(60))

    @melra.workflow
    async def flow():
        nap()

    with pytest.raises(melra.UsageError, match="block the event loop"):
        engine.run(flow)


def test_a_check_may_return_something_to_await(engine):
    async def find():
        return melra.Applied(melra.step_key())

    @melra.mutation(check=lambda: find())
    def pay():
        raise TimeoutError

    assert len(engine.run(melra.workflow(name="flow")(lambda: pay())).result) == 36


def test_a_pass_that_a_pause_cut_short_leaves_the_run_due(engine):
    done = []

    def asked():
        return "ask" in "".join(engine.get("r").nodes)

    @melra.read
    def pause_once_asked():
        until(asked)
        engine.pause("r")

    @melra.mutation
    def act():
        done.append("act")

    @melra.workflow
    def branch(side):
        if side == "asks":
            return melra.ask("Go?", name="ask")
        pause_once_asked()
        return act()

    @melra.workflow
    def flow():
        return branch.map(["asks", "acts"])

    assert engine.run(flow, run_id="r").status == "paused"
    assert done == []
    assert "workflow.body_waiting" not in [event["type"] for event in engine.events("r")]
    assert engine.resume("r").status == "awaiting_input"
    assert done == ["act"]
