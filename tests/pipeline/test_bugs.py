"""A bug inside a step suspends its run, and `sys.exit` is never a success."""

import asyncio
import inspect
import os
import signal
import sys
from xml.etree.ElementTree import ParseError

import pytest

import melra
from tests.pipeline.world import RUN, Declined
from tests.support.documents import definition, node, request, undo

BUGS = [NameError, AttributeError, TypeError, ModuleNotFoundError, SyntaxError, NotImplementedError]


def paying_then(world, rest):
    pay = world.step("pay", undo=world.undo)
    return lambda: [pay(), rest()][1]


@pytest.mark.both_stores
@pytest.mark.parametrize("kind", [melra.read, melra.idempotent])
def test_a_bug_in_a_step_undoes_nothing_and_the_mended_step_runs(world, kind):
    body = paying_then(world, world.step("look", kind, raises={"look": NameError("tpyo")}))
    world.raises(NameError, body, match="tpyo")
    assert world.now.status == "suspended"
    assert "look#1: NameError: tpyo at " in world.now.error
    assert (world.run(body).result, world.effects) == ("look", ["pay", "look", "look"])


@pytest.mark.parametrize("bug", BUGS)
def test_which_exceptions_are_bugs(world, bug):
    world.raises(bug, paying_then(world, world.step("look", melra.read, raises={"look": bug()})))
    assert world.effects == ["pay", "look"]


@pytest.mark.parametrize("failure", [ValueError, KeyError, OSError, ParseError, Declined])
def test_which_are_failures(world, failure):
    world.failure(paying_then(world, world.step("look", melra.read, raises={"look": failure()})))
    assert world.effects == ["pay", "look", "undo pay"]


def test_a_bug_is_retried_like_any_exception(world):
    look = world.step("look", melra.read, raises={"look": TypeError()}, retries=1, backoff=0)
    assert world.run(lambda: look()).result == "look"


def test_a_bug_that_the_body_caught_stands_when_a_later_one_is_mended(world):
    look = world.step("look", melra.read, raises={"look:1": TypeError(), "look:2": TypeError()})

    def body():
        try:
            first = look(1)
        except TypeError:
            first = "fallback"
        return [first, look(2)]

    world.raises(TypeError, body)
    assert world.run(body).result == ["fallback", "look:2"]


def test_a_body_may_turn_a_bug_into_a_failure(world):
    look = world.step("look", melra.read, raises={"look": TypeError()})

    def giving_up():
        try:
            look()
        except TypeError as error:
            raise melra.Fail("no") from error

    world.failure(paying_then(world, giving_up))
    assert world.effects[-1] == "undo pay"


@pytest.mark.parametrize("how", ["map", "finally", "gather", "group", "awaited map"])
def test_one_resume_repeats_every_call_that_the_bug_broke(world, how):
    broken, unlock = {0, 2, 3}, world.step("unlock")

    def look(item):
        if item in broken:
            raise AttributeError("typo")
        return world.do(item)

    async def look_async(item):
        return look(item)

    plain, awaited = melra.read(look), melra.read(look_async)

    def locked():
        try:
            return plain.map(range(4))
        finally:
            unlock()

    async def gathered():
        return list(await asyncio.gather(*map(awaited, range(4))))

    async def grouped():
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(awaited(item)) for item in range(4)]
        return [task.result() for task in tasks]

    async def mapped():
        return await awaited.map(range(4))

    bodies = {"finally": locked, "gather": gathered, "group": grouped, "awaited map": mapped}
    body = bodies.get(how, lambda: plain.map(range(4)))
    world.raises((AttributeError, ExceptionGroup), body)
    broken.clear()
    assert world.run(body).result == [0, 1, 2, 3]
    assert sorted(map(str, world.effects)) == [*"0123", *["unlock"] * (how == "finally")]


def test_a_bug_in_a_mutation_suspends_only_once_it_is_known_not_to_have_landed(world):
    answers = [melra.Unknown(), melra.NotApplied()]

    @melra.mutation(check=lambda: answers.pop(0))
    def ship():
        world.do(melra.step_key())
        if answers:
            raise NameError("tpyo")

    world.parked(body := paying_then(world, ship))
    world.raises(NameError, body)
    assert world.run(body).status == "verified_complete"
    assert world.effects == ["pay", world.effects[1], world.effects[1]]


def test_a_run_that_a_bug_suspended_can_still_be_undone(world):
    body = paying_then(world, world.step("look", melra.read, raises={"look": NameError()}))
    world.raises(NameError, body)
    assert world.engine.cancel(RUN, compensate=True).status == "cancelled"
    assert world.effects == ["pay", "look", "undo pay"]


def test_a_bug_in_a_definitions_step_suspends_it_too(world):
    def call(name, **options):
        world.step(name, melra.read, **options)
        operation = {"kind": "python", "action": "call", "function": name}
        return request(operation, budget={"maxRetries": 0})

    buggy = call("defined_bug", raises={"defined_bug": NameError("tpyo")})
    nodes = node("a", call("defined_a")), undo("a", call("defined_undo")), node("b", buggy, "a")
    world.engine.plan(definition(*nodes), run_id=RUN)
    run = world.engine.resume(RUN)
    assert run.status == "suspended"
    assert "node b: NameError: tpyo" in run.error
    assert world.engine.resume(RUN).status == "verified_complete"
    assert world.effects == ["defined_a", "defined_bug", "defined_bug"]


@pytest.mark.parametrize("options", [{}, {"fails_on": Exception}, {"timeout": 60}])
def test_a_mutation_that_exits_is_in_doubt(world, options):
    migrate = world.step("migrate", raises={"migrate": SystemExit(0)}, **options)
    assert "migrate#1 called sys.exit(0)" in world.parked(lambda: migrate()).error


async def exiting():
    sys.exit()


async def awaiting_an_exit():
    await melra.read(exiting)()


@pytest.mark.parametrize(
    "body",
    [
        lambda: melra.read(name="look")(lambda: sys.exit(0))(),
        lambda: melra.read(name="look")(lambda: exiting())(),
        awaiting_an_exit,
        lambda: sys.exit(0),
        lambda: melra.workflow(name="item")(lambda n: sys.exit(0)).map([1, 2]),
        exiting,
    ],
)
def test_an_exit_anywhere_else_is_a_bug(world, body):
    world.raises(melra.UsageError, body, match=r"called sys\.exit")
    assert world.now.status == "suspended"


def test_a_check_that_exits_has_no_answer(world):
    pay = world.step("pay", raises={"pay": OSError()}, check=lambda _: sys.exit(0))
    assert "sys.exit(0)" in world.parked(lambda: pay()).error


@pytest.mark.parametrize("handler", [lambda number, frame: sys.exit(3), lambda *_: sys.exit(3)])
def test_a_signal_handlers_exit_still_ends_the_process(world, handler):
    look = melra.read(name="look")(lambda: signal.raise_signal(signal.SIGUSR1))
    previous = signal.signal(signal.SIGUSR1, handler)
    try:
        assert world.raises(SystemExit, lambda: look()).code == 3
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert world.now.status == "running"


def test_a_function_that_looks_at_its_caller_is_no_signal_handler(world):
    def done(status):
        caller = inspect.currentframe().f_back
        sys.exit(caller and status)

    world.parked(lambda: melra.mutation(name="migrate")(lambda: done(0))())


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize(("code", "status"), [(None, 0), (3, 3), ("no", 1)])
def test_a_child_that_a_step_forks_may_exit(world, code, status):
    @melra.read
    def in_a_child():
        child = os.fork() or sys.exit(code)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    assert world.run(lambda: in_a_child()).result == status
