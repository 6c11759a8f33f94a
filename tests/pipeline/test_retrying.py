"""Another attempt at a step: only when its author has vouched for it, and only so often."""

import asyncio
import re
import signal
import sys
from contextlib import closing
from datetime import timedelta

import pytest

import melra
from tests.cli.terminal import Terminal
from tests.pipeline.world import RUN, Declined
from tests.support.documents import definition, node, request
from tests.support.machine import last_task, until

DONE = "verified_complete"
HOUR = 3600


class Busy(Exception):
    pass


def flaky(world, *errors, kind=melra.mutation, name="pay", is_async=False, **options):
    """Each item meets these errors in turn, and then lands. `world.keys` lists every attempt."""
    left, world.keys = {}, []

    def function(item=None):
        world.keys.append(melra.step_key())
        if todo := left.setdefault(item, list(errors)):
            raise todo.pop(0)
        return world.do(name if item is None else f"{name}:{item}")

    async def coroutine(item=None):
        return function(item)

    return kind(name=name, **{"backoff": 0, **options})(coroutine if is_async else function)


def events(world, kind):
    return [each["data"] for each in world.engine.events(RUN) if each["type"] == kind]


def page(machine, *args):
    with closing(Terminal(machine, args, 160)) as terminal:
        return terminal.finish()


def backing_off(world, body):
    handle = world.engine.start(melra.workflow(name="flow")(body), run_id=RUN)
    until(lambda: events(world, "task.deferred"))
    return handle


@pytest.mark.both_stores
@pytest.mark.parametrize("is_async", [False, True])
def test_each_retry_of_a_mutation_is_a_new_task_with_the_same_key(world, is_async):
    pay = flaky(world, Busy(), melra.Retry(), retry_on=Busy, retries=2, is_async=is_async)

    async def awaiting():
        return await pay()

    run = world.run(awaiting if is_async else lambda: pay())

    assert (run.result, world.effects, world.keys) == ("pay", ["pay"], [world.keys[0]] * 3)
    started = [each["taskId"] for each in events(world, "task.started")]
    assert started == list(run.nodes["pay#1"].task_ids)
    assert len(set(started)) == 3


def test_the_backoff_doubles_unless_the_step_names_its_own(world):
    errors = (Busy(), Busy(), melra.Retry(after=timedelta(milliseconds=3)), Busy())
    pay = flaky(world, *errors, retry_on=Busy, retries=4, backoff=0.001)
    world.run(lambda: pay())
    assert [each["backoffMs"] for each in events(world, "task.deferred")] == [1, 2, 3, 8]


@pytest.mark.parametrize("after", [-0.5, timedelta(seconds=-1)])
def test_a_time_that_has_passed_means_at_once(world, after):
    pay = flaky(world, melra.Retry(after=after), retries=1, backoff=HOUR)
    assert world.run(lambda: pay()).result == "pay"


def test_retries_run_out_and_a_retry_of_the_run_has_them_afresh(world):
    pay = flaky(world, *map(Busy, "abcde"), retry_on=Busy, retries=2)
    failure = world.failure(lambda: pay())
    assert (type(failure), failure.args, len(world.keys)) == (Busy, ("c",), 3)

    assert world.engine.retry(RUN).status == DONE
    assert (world.effects, len(world.keys), len(set(world.keys))) == (["pay"], 6, 2)


def test_retry_with_no_retries_left_is_a_plain_failure(world):
    pay = flaky(world, melra.Retry())
    assert isinstance(world.failure(lambda: pay()), melra.Retry)
    assert len(world.keys) == 1


@pytest.mark.parametrize("error", [OSError("hung up"), melra.Fail("hung up"), SystemExit()])
def test_what_is_not_vouched_for_is_still_doubt(world, error):
    pay = flaky(world, Busy(), error, retry_on=(Busy, melra.MelraError), retries=5)
    assert "has no `check`" in world.parked(lambda: pay()).error
    assert len(world.keys) == 2


def test_a_refusal_is_not_retried(world):
    pay = flaky(world, Declined(), retry_on=Busy, fails_on=Declined, retries=5)
    assert (type(world.failure(lambda: pay())), len(world.keys)) == (Declined, 1)


@pytest.mark.parametrize("is_async", [False, True])
def test_an_inner_step_cannot_vouch_for_the_mutation_that_called_it(world, is_async):
    inner = flaky(world, melra.Retry(), kind=melra.read, name="inner", is_async=is_async)

    @melra.mutation(retries=3, backoff=0)
    async def outer():
        world.do("charged")
        await inner() if is_async else inner()

    async def body():
        await outer()

    assert "Retry" in world.parked(body).error
    assert world.effects == ["charged"]


@pytest.mark.parametrize("kind", [melra.read, melra.idempotent])
@pytest.mark.parametrize(
    ("retry_on", "last"), [(Busy, Declined()), ((), melra.Fail("no")), (Exception, melra.Fail())]
)
def test_a_repeatable_step_retries_only_what_is_listed_and_never_fail(world, kind, retry_on, last):
    get = flaky(world, Busy(), melra.Retry(), last, kind=kind, retry_on=retry_on, retries=9)
    assert (type(world.failure(lambda: get())), len(world.keys)) == (type(last), 3)


@pytest.mark.parametrize(
    ("listed", "attempts"), [(melra.TimedOut, 2), (TimeoutError, 2), (Busy, 1)]
)
def test_a_timeout_is_retried_if_it_is_listed_by_either_name(world, listed, attempts):
    @melra.read(timeout=0.02, retry_on=listed, retries=1, backoff=0)
    async def hang():
        await asyncio.Event().wait()

    async def body():
        await hang()

    assert isinstance(world.failure(body), melra.TimedOut)
    assert len(events(world, "task.started")) == attempts


def test_each_item_of_a_map_has_its_own_retries(world):
    pay = flaky(world, Busy(), Busy(), retry_on=Busy, retries=2)
    assert world.run(lambda: pay.map(range(4), concurrency=2)).result == sorted(world.effects)
    assert (len(world.effects), len(world.keys), len(set(world.keys))) == (4, 12, 4)


def test_an_undo_is_retried(world):
    refund = flaky(world, Busy(), Busy(), name="refund", retry_on=Busy, retries=2, backoff=0.01)
    pay = world.step("pay", undo=refund)

    def body():
        pay()
        raise melra.Fail("on purpose")

    world.raises(melra.RunFailed, body, match="on purpose")
    assert (world.effects, len(world.keys)) == (["pay", "refund:pay"], 3)


def test_one_approval_covers_the_retries(world):
    pay = flaky(world, Busy(), Busy(), retry_on=Busy, retries=2, approval=True)
    (wait,) = world.run(lambda: pay()).waiting
    world.engine.approve(wait.task_id)
    assert (world.run(lambda: pay()).status, world.effects) == (DONE, ["pay"])


def test_a_method_is_retried_on_its_instance(world):
    class Bank:
        attempts = 0

        @melra.mutation(retries=1, backoff=0)
        def transfer(self):
            self.attempts += 1
            if self.attempts == 1:
                raise melra.Retry
            return self.attempts

    bank = Bank()
    assert world.run(lambda: bank.transfer()).result == 2


def test_a_definition_gives_a_mutation_its_own_retries_and_masks_each(world, machine):
    secret, word, attempts = "swordfish", "${{ inputs.word }}", []

    @melra.mutation(retry_on=Busy, retries=3, backoff=0)
    def sign_up(word: str) -> None:
        attempts.append(word)
        raise Busy(f"no room for {word}")

    call = {"kind": "python", "action": "call", "function": "sign_up", "args": [word]}
    asked = request(call, goal=f"sign up as {word}", budget={"maxRetries": 0})
    inputs = {"word": {"default": secret}}
    world.engine.plan(definition(node("a", asked), inputs=inputs), run_id=RUN)
    world.engine.approve(world.engine.resume(RUN).waiting[0].task_id)

    assert (world.engine.resume(RUN).status, len(attempts)) == ("failed", 4)
    assert [each for each in world.engine.events(RUN) if secret in str(each)] == []
    task_id = last_task(machine.inspect(RUN), "a")
    assert secret not in machine.call("inspect", task_id).stdout
    assert f"sign up as {secret}  failed" in page(machine, "inspect", task_id, "--reveal")


def test_a_backoff_is_shown_and_a_cancel_ends_it(world, machine):
    pay = flaky(world, melra.Retry(after=HOUR), retries=1)
    handle = backing_off(world, lambda: pay())
    shown = page(machine, "workflow", "inspect", RUN)
    assert re.search("tries again at [-0-9: ]+; step_raised: Retry: the step asked", shown)

    world.engine.cancel(RUN)
    assert (handle.wait(30).status, len(world.keys)) == ("cancelled", 1)


def test_a_pause_holds_a_retry_until_it_is_lifted(world):
    attempts = []

    @melra.mutation(retries=1, backoff=0)
    def pay():
        attempts.append(1)
        if len(attempts) == 1:
            world.engine.pause(RUN)
            raise melra.Retry

    assert (world.run(lambda: pay()).status, attempts) == ("paused", [1])
    assert (world.engine.resume(RUN).status, attempts) == (DONE, [1, 1])


def test_a_body_can_give_up_on_a_mutation_that_backs_off(world):
    pay = flaky(world, melra.Retry(after=HOUR), retries=1, is_async=True)

    async def body():
        try:
            await asyncio.wait_for(pay(), 0.05)
        except TimeoutError:
            return "gave up"

    assert (world.run(body).result, len(world.keys)) == ("gave up", 1)


def test_a_parked_mutation_that_proves_not_applied_uses_a_retry(world):
    answers = [melra.Unknown("down"), melra.NotApplied()]
    pay = flaky(world, OSError(), check=lambda item=None: answers.pop(0), retries=1)
    world.parked(lambda: pay())
    assert (world.run(lambda: pay()).result, world.keys) == ("pay", [world.keys[0]] * 2)


def test_one_that_is_not_applied_at_the_first_asking_has_failed(world):
    pay = flaky(world, Declined(), check=lambda item=None: melra.NotApplied(), retries=1)
    assert (type(world.failure(lambda: pay())), len(world.keys)) == (Declined, 1)


KILLED = """\
import os, sys
from pathlib import Path
import melra
from melra import clock

def note(word):
    with open("ledger", "a") as ledger:
        print(word, file=ledger)

def check():
    return melra.Applied(None) if "paid" in Path("ledger").read_text() else melra.NotApplied()

@melra.mutation(check=check, retries=1)
def pay() -> None:
    if not os.path.exists("ledger"):
        note("refused")
        raise melra.Retry(after=3600)
    if sys.argv[1] == "before":
        os.kill(os.getpid(), 9)
    note("paid")
    if sys.argv[1] == "after":
        os.kill(os.getpid(), 9)

@melra.workflow
def paying() -> None:
    pay()

if sys.argv[1] != "first":
    clock.skip_to(clock.now() + 3_600_000)
with melra.Engine() as engine:
    print(engine.run(paying, run_id="the-run").status)
"""


@pytest.mark.parametrize("point", ["before", "after"])
def test_kills_in_a_backoff_and_then_in_the_retry_repeat_nothing(world, machine, point):
    (machine.work / "killed.py").write_text(KILLED)
    script = [sys.executable, "killed.py"]
    process = machine.spawn("first", program=script)
    until(lambda: machine.ledger and events(world, "task.deferred"))
    process.kill()
    process.wait()
    assert "wakeAt" in machine.inspect(RUN)

    assert machine.call(point, program=script).returncode == -signal.SIGKILL

    assert machine.call("last", program=script).stdout.strip() == DONE
    assert machine.ledger == ["refused", "paid"]


def test_each_attempt_has_a_key_of_its_own_which_its_check_is_given(world):
    keys = []

    def check():
        keys.append(melra.step_key(attempt=True))
        return melra.Applied()

    @melra.mutation(check=check, retry_on=Busy, retries=1, backoff=0)
    def pay():
        keys.append(melra.step_key(attempt=True))
        raise ConnectionError if keys[1:] else Busy

    assert world.engine.run(melra.workflow(name="attempts")(lambda: pay())).status == DONE
    assert keys[0] != keys[1] == keys[2]


KILLER = """
import os, sys, melra

@melra.mutation(check=lambda: melra.NotApplied(), retries=int(sys.argv[1]), backoff=0)
def pay():
    with open("ledger", "a") as ledger:
        print("try", file=ledger)
    if len(open("ledger").readlines()) <= 4:
        os._exit(9)

with melra.Engine() as engine:
    try:
        print(engine.run(melra.workflow(name="killed")(lambda: pay()), run_id="run").status)
    except melra.RunFailed as failure:
        print(failure)
"""


@pytest.mark.parametrize(("retries", "said"), [(0, "interrupted 4 times in a row"), (1, DONE)])
def test_a_step_that_keeps_killing_its_process_goes_on_only_with_retries(machine, retries, said):
    (machine.work / "killer.py").write_text(KILLER)
    runs = [machine.call("killer.py", str(retries), program=[sys.executable]) for _ in range(5)]
    assert [each.returncode for each in runs] == [9, 9, 9, 9, 0]
    assert said in runs[-1].stdout
