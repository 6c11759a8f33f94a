"""Bodies whose replay could easily do the wrong thing."""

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


def test_a_timer_that_the_body_no_longer_reaches_wakes_nobody(engine):
    def asking(name, timeout):
        return melra.workflow(name="flow")(lambda: melra.ask("?", name=name, timeout=timeout))

    engine.run(asking("old", 0.2), run_id="r")
    engine.start(asking("new", None), run_id="r").wait(60)
    waits = [each for each in engine.events("r") if each["type"] == "workflow.body_waiting"]
    assert ["wakeAt" in each["data"] for each in waits] == [True, False]


def test_a_question_may_share_its_name_with_a_step(engine):
    review = melra.read(name="review")(lambda: "looked")
    flow = melra.workflow(name="flow")(lambda: [review(), melra.ask("?", name="review")])
    engine.run(flow, run_id="r")
    engine.answer("r", "review", "fine")
    assert engine.run(flow, run_id="r").result == ["looked", "fine"]


def test_an_answer_that_does_not_fit_can_be_given_again(engine, cli):
    flow = melra.workflow(name="flow")(lambda: melra.ask("?", name="count", returns=int))
    engine.run(flow, run_id="r")
    engine.answer("r", "count", "ten")
    with pytest.raises(melra.UsageError, match="Answer it again"):
        engine.run(flow, run_id="r")
    (wait,) = engine.get("r").waiting
    assert (wait.node_id, wait.reason, wait.prompt) == ("count", "awaiting_input", "?")
    assert cli.inspect("r")["next"][0]["command"].endswith("--input count=ANSWER")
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


@pytest.mark.parametrize("is_nested", [False, True])
def test_no_change_follows_a_wait_whose_await_was_forgotten(engine, world, is_nested):
    wire = melra.mutation(name="wire")(lambda: world.do("wire"))

    @melra.workflow
    async def confirm():
        melra.sleep(3600)

    @melra.workflow
    async def flow():
        await confirm() if is_nested else melra.ask("Wire it?")
        wire()

    with pytest.raises(melra.UsageError, match="was called and not awaited"):
        engine.run(flow, run_id="r")
    assert (engine.get("r").status, world.calls) == ("suspended", [])


def test_an_approval_that_was_asked_for_outlasts_an_edit(engine, world):
    def flow(approval):
        wire = melra.mutation(name="wire", approval=approval)(lambda: world.do("wire"))
        return melra.workflow(name="flow")(lambda: wire())

    engine.run(flow(True), run_id="r")
    run = engine.run(flow(False), run_id="r")
    assert (run.status, world.calls) == ("awaiting_approval", [])
    engine.approve(run.waiting[0].task_id)
    assert (engine.run(flow(False), run_id="r").result, world.calls) == ("wire", ["wire"])


def test_a_read_that_needs_approval_is_no_ordinary_function(world):
    peek = melra.read(name="peek", approval=True)(lambda: world.do("peek"))
    with pytest.raises(melra.UsageError, match="outside a run"):
        peek()
    assert world.calls == []


def test_doubt_shows_the_step_key_and_the_line_that_raised(engine, cli):
    keys = []

    @melra.mutation
    def pay() -> int:
        keys.append(melra.step_key())
        raise ConnectionResetError

    flow = melra.workflow(name="flow")(lambda: pay())
    with pytest.raises(melra.RecoveryRequired, match=r"test_replay_hazards\.py:\d+") as parked:
        engine.run(flow, run_id="r")
    (wait,) = parked.value.run.waiting
    assert [wait.step_key] == [cli.melra("inspect", wait.task_id)["task"]["stepKey"]] == keys
    assert keys[0] in str(parked.value)

    cli.melra("resolve", wait.task_id, "--as", "applied")
    with pytest.raises(melra.UsageError, match="resolved with no result"):
        engine.run(flow, run_id="r")
    (again,) = engine.get("r").waiting
    assert (again.task_id, again.reason) == (wait.task_id, "recovery_required")
    assert cli.inspect("r")["next"][0]["command"].endswith("--as applied --result JSON")


def test_a_plain_workflow_may_not_sleep_on_an_event_loop(engine):
    nap = melra.workflow(name="nap")(lambda: melra.sleep(60))

    @melra.workflow
    async def flow():
        nap()

    with pytest.raises(melra.UsageError, match="block the event loop"):
        engine.run(flow)


@pytest.mark.parametrize("way", ["map", "map of one", "nested map", "timeout", "check"])
def test_plain_code_that_blocks_the_loop_can_still_have_something_awaited(either, way):
    async def double(number):
        return 2 * number

    async def find():
        return melra.Applied(2)

    def lose():
        raise TimeoutError

    step = melra.read(double)
    mapping = melra.workflow(name="mapping")(lambda number: step.map([number, number])[0])
    ways = {
        "map": lambda: mapping(1),
        "map of one": lambda: step.map([1])[0],
        "nested map": lambda: mapping.map([1, 1])[0],
        "timeout": melra.read(name="timed", timeout=60)(lambda: double(1)),
        "check": melra.mutation(check=find)(lose),
    }
    plain = melra.workflow(name="plain")(lambda: ways[way]())

    @melra.workflow
    async def flow():
        return plain()

    assert either.run(flow).result == 2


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
