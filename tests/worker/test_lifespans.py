"""What `@melra.lifespan` marks is entered before the first step, and left after the last."""

import asyncio
import signal
import threading
from contextlib import asynccontextmanager, contextmanager

import anyio
import pytest

import melra
from melra.effects.python import lifespans
from tests.support.machine import until

APP = """\
import asyncio, os, time
import melra

def note(word):
    print(word)
    with open("ledger", "a") as ledger:
        print(word, file=ledger)

@melra.lifespan
def plain():
    note("plain-in")
    yield
    note("plain-out")

@melra.lifespan
async def pool():
    global loop
    if os.path.exists("down"):
        raise ConnectionError("no route to the database")
    if os.path.exists("slow"):
        await asyncio.Event().wait()
    loop = asyncio.get_running_loop()
    note("pool-in")
    yield
    note("pool-out")

@melra.idempotent
async def query() -> None:
    assert asyncio.get_running_loop() is loop
    note("query")

@melra.idempotent
def hold() -> None:
    note("held")
    while not os.path.exists("held.go"):
        time.sleep(0.005)
    note("released")

@melra.workflow
async def pooled() -> None:
    await query()

@melra.workflow
async def pooled_and_held() -> None:
    await query()
    hold()
"""
IN, OUT = ["plain-in", "pool-in"], ["pool-out", "plain-out"]


@pytest.fixture(autouse=True)
def _none_declared(monkeypatch):
    monkeypatch.setattr(lifespans, "_DECLARED", {})


@pytest.fixture
def app(machine):
    (machine.work / "pooled.py").write_text(APP)
    return machine


def enqueue(machine, name):
    with machine.engine() as engine:
        return engine.enqueue(f"pooled:{name}").id


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_worker_leaves_them_in_reverse_once_its_last_step_has_ended(app, number):
    enqueue(app, "pooled_and_held")
    worker = app.spawn("worker", "--app", "pooled.py")
    until(lambda: "held" in app.ledger)
    worker.send_signal(number)
    until(lambda: "stopping" in worker.stderr.readline())
    app.release("held")
    worker.communicate()
    assert (worker.returncode, app.ledger) == (0, [*IN, "query", "held", "released", *OUT])


def test_one_that_fails_stops_the_worker_before_any_claim(app):
    run_id = enqueue(app, "pooled")
    (app.work / "down").touch()
    worker = app.spawn("worker", "--app", "pooled.py")
    said = worker.communicate()[1]
    assert "the lifespan pool failed as it was entered" in said
    assert f"no route to the database at {app.work}/pooled.py:19" in said
    assert (worker.returncode, "Traceback" in said) == (1, False)
    assert (app.ledger, app.claims(run_id)) == (["plain-in", "plain-out"], 0)


def test_a_signal_cancels_one_that_is_still_being_entered(app):
    (app.work / "slow").touch()
    worker = app.spawn("worker", "--app", "pooled.py")
    until(lambda: app.ledger)
    worker.terminate()
    assert "nothing was run: it was cancelled" in worker.communicate()[1]
    assert (worker.returncode, app.ledger) == (1, ["plain-in", "plain-out"])


def test_a_command_that_drives_enters_them_and_one_that_does_not_leaves_them_be(app):
    for command in ("plan", "run"):
        process = app.spawn("workflow", command, "pooled.py:pooled", "--id", "one")
        assert (process.communicate()[0][0], process.returncode) == ("{", 0)
    assert app.ledger == [*IN, "query", *OUT]


def test_a_command_on_many_runs_enters_them_once(app):
    for run_id in ("one", "two"):
        app.spawn("workflow", "plan", "pooled.py:pooled", "--id", run_id).communicate()
    app.spawn("workflow", "resume", "--status", "planned", "--app", "pooled.py").communicate()
    assert app.ledger == [*IN, "query", "query", *OUT]


def test_a_server_enters_them(app):
    server = app.spawn("serve", "--app", "pooled.py")
    assert (server.communicate()[0], server.returncode, app.ledger) == ("", 0, [*IN, *OUT])


def test_an_engine_holds_them_on_one_thread_until_its_started_runs_have_stopped(machine):
    seen, threads, release = [], set(), threading.Event()

    @melra.lifespan
    @contextmanager
    def resource():
        seen.append("in")
        threads.add(threading.current_thread())
        yield
        threads.add(threading.current_thread())
        seen.append("out")

    @melra.idempotent
    def spanned_step() -> None:
        seen.append("step")
        release.wait(60)
        seen.append("ended")

    with machine.engine() as engine:
        engine.work()
        assert seen == ["in"]
        engine._embedding._closing.listeners[release.set] = None
        engine.start(melra.workflow(name="spanned")(lambda: spanned_step()))
        until(lambda: "step" in seen)
    assert (seen, len(threads)) == (["in", "step", "ended", "out"], 1)


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_an_async_one_is_entered_and_left_in_one_task_of_the_callers_loop(machine, backend):
    places = []

    @melra.lifespan
    @asynccontextmanager
    async def resource():
        async with anyio.create_task_group():
            places.append((threading.get_ident(), anyio.get_current_task().id))
            yield
            places.append((threading.get_ident(), anyio.get_current_task().id))

    async def main():
        async with machine.open_engine(melra.AsyncEngine) as engine:
            await engine.work()
            assert len(places) == 1

    anyio.run(main, backend=backend)
    assert places == [(threading.get_ident(), places[0][1])] * 2


def test_work_raises_if_one_fails_and_may_be_called_again(machine):
    troubles = [OSError("refused")]

    @melra.lifespan
    def resource():
        if troubles:
            raise troubles.pop()
        yield

    with machine.engine() as engine:
        handle = engine.enqueue(melra.workflow(name="spanned_later")(lambda: 1))
        with pytest.raises(melra.MelraError, match=r"resource failed as it was entered") as failed:
            engine.work()
        assert (str(failed.value.__cause__), machine.claims(handle.id)) == ("refused", 0)
        engine.work()
        assert handle.wait().result == 1


def test_trouble_in_one_is_logged_and_the_others_are_still_left(machine, caplog):
    left = []

    async def heartbeat():
        raise OSError("lost")

    @melra.lifespan
    def first():
        yield
        left.append("first")

    @melra.lifespan
    def second():
        yield
        raise OSError("stuck")

    @melra.lifespan
    async def third():
        async with asyncio.TaskGroup() as group:
            group.create_task(heartbeat())
            yield

    with machine.engine() as engine:
        engine.work()
        assert "third has ended before its time: OSError: lost" in until(lambda: caplog.text)
    assert "second failed as it was left: OSError: stuck" in caplog.text
    assert left == ["first"]


def test_it_is_a_context_manager_and_replaces_its_earlier_self():
    for _ in range(2):

        @melra.lifespan
        def resource():
            yield 5

    with resource() as value:
        assert (value, len(lifespans.declared())) == (5, 1)


def test_what_cannot_be_one_is_refused():
    async def no_yield(): ...

    @asynccontextmanager
    async def for_an_app(app):
        yield

    for given in (no_yield, 5, melra.Engine):
        with pytest.raises(melra.UsageError, match="cannot be a lifespan; decorate a function"):
            melra.lifespan(given)
    with pytest.raises(melra.UsageError, match="for_an_app is called with no arguments"):
        melra.lifespan(for_an_app)
    assert lifespans.declared() == []
