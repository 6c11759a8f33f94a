"""Steps and workflows among other decorators."""

import asyncio
import functools
import inspect
import pickle
from contextlib import suppress
from dataclasses import dataclass

import pytest

import melra
from melra.api.views.operation import operation_view
from tests.pipeline.world import RUN
from tests.support.documents import definition, node, request

CALLS = [
    (("a",), {}),
    (("a", True), {}),
    (("a",), {"dry_run": True}),
    ((), {"dry_run": False, "to": "a"}),
    (("a", False, 1, 2), {"copy": "b", "extra": 3}),
]


@dataclass
class Row:
    number: int


def around(change):
    """A decorator whose wrapper is `change(function, args, kwargs)`."""

    def decorate(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return change(function, args, kwargs)

        return wrapper

    return decorate


passing_through = around(lambda function, args, kwargs: function(*args, **kwargs))


def without_wraps(function):
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def watching(seen):
    return around(lambda function, args, kwargs: seen.append((args, list(kwargs.items()))))


def send(to, dry_run=False, *rest, copy=None, **more):
    pass


def calling(name, args=(), kwargs=None):
    operation = {"kind": "python", "action": "call", "function": name}
    return definition(node("call", request({**operation, "args": [*args], "kwargs": kwargs})))


@passing_through
@melra.read
def guarded_look():
    pass


@melra.read
def module_level_look():
    pass


@pytest.mark.parametrize(("args", "kwargs"), CALLS)
@pytest.mark.parametrize("caller", ["body", "engine", "definition"])
def test_a_decorator_gets_the_arguments_as_they_were_given(world, caller, args, kwargs):
    watched = watching(seen := [])(send)
    if caller == "engine":
        world.engine.run(melra.workflow(watched), *args, **kwargs)
    elif caller == "body":
        world.run(lambda: melra.mutation(watched)(*args, **kwargs))
    else:
        melra.read(name="watched_send")(watched)
        world.engine.resume(world.engine.plan(calling("watched_send", args, kwargs)).id)
    assert seen == [(args, list(kwargs.items()))]


def test_a_resumed_workflow_gets_its_keywords_and_its_recorded_defaults(world):
    seen = []

    @around(lambda function, args, kwargs: [seen.append(kwargs), function(*args, **kwargs)])
    def flow(to, dry_run=False, tries=1):
        melra.ask("?")

    world.engine.run(melra.workflow(flow), "a", dry_run=True, run_id=RUN)
    flow.__wrapped__.__defaults__ = (False, 2)
    melra.workflow(flow)
    with melra.Engine(world.engine._embedding.runtime.settings.home) as later:
        later.resume(RUN)
    assert seen == [{"dry_run": True}, {"dry_run": True, "tries": 1}]


@pytest.mark.parametrize(
    "supply",
    [
        lambda function, args, kwargs: function(database="open", row=args[0]),
        lambda function, args, kwargs: function("open", *args),
    ],
)
def test_a_decorator_may_supply_an_argument(world, supply):
    @melra.mutation(check=lambda row: melra.Applied(world.do(f"found {row}")))
    @around(supply)
    def save(database, row: Row):
        world.do(f"{database} {row}")
        raise ConnectionError

    world.run(lambda: [save(Row(1)), melra.ask("?")])
    assert world.effects == ["open Row(number=1)", "found Row(number=1)"]
    world.raises(melra.Diverged, lambda: save(Row(2)))


def test_a_decorator_may_take_an_argument_of_its_own(world):
    @melra.mutation
    @around(lambda function, args, kwargs: [kwargs.pop("tag"), function(*args, **kwargs)])
    def save(row):
        return row

    assert world.run(lambda: save(1, tag="t")).result == ["t", 1]


@pytest.mark.parametrize("wrap", [passing_through, without_wraps, functools.partial])
def test_async_code_behind_a_plain_wrapper_is_awaited(world, wrap):
    async def charge(amount):
        await asyncio.sleep(0)
        return world.do(amount)

    step = melra.mutation(name="charge")(wrap(charge))

    async def body():
        return [await step(1), *await step.map([2, 3], concurrency=1)]

    assert world.run(melra.workflow(name="flow")(wrap(body))).result == [1, 2, 3]
    assert world.effects == [1, 2, 3]


def test_a_guard_may_skip_an_async_step_and_a_wrapper_may_run_one_itself(world):
    async def charge():
        return world.do("charged")

    skipped = melra.mutation(name="skipped")(around(lambda *_: "skipped")(charge))
    blocking = melra.mutation(around(lambda function, *_: asyncio.run(function()))(charge))

    async def body():
        return await skipped()

    assert world.run(body).result == "skipped"
    assert world.run(lambda: blocking(), run_id="plain").result == "charged"


@pytest.mark.parametrize("wrap", [passing_through, without_wraps])
def test_a_generator_behind_a_wrapper_is_never_said_to_have_run(world, wrap):
    def rows():
        yield world.do("row")

    step = melra.mutation(name="rows")(wrap(rows))
    world.raises(melra.UsageError, lambda: step(), match="generator")
    assert (world.now.status, world.effects) == ("suspended", [])
    listed = melra.mutation(around(lambda function, *_: list(function()))(rows))
    assert world.run(lambda: listed()).result == ["row"]


def test_a_decorator_above_a_step_sees_what_it_is_and_runs_in_the_body(world):
    async def charge():
        pass

    assert inspect.iscoroutinefunction(melra.mutation(charge))
    assert not inspect.iscoroutinefunction(step := world.step("pay"))
    assert world.run(lambda: passing_through(step)(1)).result == "pay:1"


def test_a_decorator_above_ours_is_never_skipped(world):
    with pytest.raises(melra.UsageError, match="outermost"):
        world.engine.run(passing_through(melra.workflow(name="job")(lambda: None)))
    with pytest.raises(melra.MelraError, match="outermost"):
        world.engine.plan(calling("guarded_look"))
    assert world.engine.runs() == []


def test_a_step_is_pickled_by_name_as_a_function_is():
    assert pickle.loads(pickle.dumps(module_level_look)) is module_level_look


def by_account(function):
    """Picks the provider's account by the keyword alone, as the caller wrote it."""
    return around(lambda f, args, kwargs: f(*args, **kwargs | {"account": kwargs.get("account")}))(
        function
    )


with_database = around(lambda function, args, kwargs: function("database", *args, **kwargs))


def found(*facts):
    return melra.Applied(list(facts))


@pytest.mark.parametrize(
    ("decorate", "check", "given", "expected"),
    [
        (by_account, by_account(lambda to, account: found(to, account)), {"account": "eu"}, "eu"),
        (lambda f: f, by_account(lambda to, account: found(to, account)), {"account": "eu"}, "eu"),
        (passing_through, lambda to, account: found(to, account), {}, "us"),
        (passing_through, lambda to, account="eu": found(to, account), {}, "us"),
        (passing_through, lambda a, b="eu": found(a, b), {}, "us"),
        (passing_through, lambda a, b: found(a, b), {"account": "eu"}, "eu"),
        (lambda f: f, passing_through(lambda a, b: found(a, b)), {"account": "eu"}, "eu"),
    ],
)
def test_a_check_looks_for_the_call_that_was_made(world, decorate, check, given, expected):
    @melra.mutation(check=check)
    @decorate
    def pay(to, account="us"):
        raise ConnectionError(world.do("paid"))

    assert world.run(lambda: pay("a", **given)).result == ["a", expected]
    assert world.effects == ["paid"]


def test_a_check_gets_the_same_call_when_the_run_has_stopped(world):
    @by_account
    def find(to, account):
        return melra.Unknown(world.do(account))

    @melra.mutation(check=find)
    @by_account
    def pay_abroad(to, account="us"):
        raise ConnectionError

    world.parked(lambda: pay_abroad("a", account="eu"))
    world.engine.cancel(RUN)
    with suppress(melra.RecoveryRequired):
        world.run(lambda: None)
    assert len(world.effects) > 1
    assert set(world.effects) == {"eu"}


def test_no_default_stands_for_an_argument_that_a_decorator_has_shifted(world, machine):
    @melra.mutation(approval=True, check=lambda amount, fee=0: found(amount, fee))
    @with_database
    def pay_back(database, amount=100, fee=0):
        raise ConnectionError(world.do(amount))

    (wait,) = world.run(lambda: pay_back(5000)).waiting
    assert list(wait.arguments.values()) == [5000]
    state = world.now._state
    shown = operation_view(state, state.tasks[wait.task_id])
    assert [*shown][1:3] == ["argument 1", "argument amount, unless given by position"]
    assert "asGiven" not in machine.melra("inspect", wait.task_id)["task"]["request"]
    world.engine.approve(wait.task_id)
    assert world.run(lambda: pay_back(5000)).result == [5000, 0]
    assert world.effects == [5000]


def test_a_timeout_holds_for_async_code_behind_a_plain_wrapper(world):
    @melra.idempotent(timeout=0.01)
    @passing_through
    async def hang():
        await asyncio.Event().wait()

    assert isinstance(world.failure(lambda: hang()), melra.TimedOut)
