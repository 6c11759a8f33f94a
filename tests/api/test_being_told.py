"""What goes on out of the caller's sight: its context goes along, and trouble is logged."""

import contextvars

import pydantic
import pytest

import melra
from tests.support.documents import definition, typed
from tests.support.machine import until

REQUEST = contextvars.ContextVar("request", default="unset")
POOLS = """
import multiprocessing, melra

@melra.read
def square(number):
    return number * number

@melra.read
def crunch(method):
    for _ in range(10 if method == "fork" else 1):
        with multiprocessing.get_context(method).Pool(2) as pool:
            squares = pool.map(square, [1, 2])
    child = multiprocessing.get_context("fork").Process(target=multiprocessing.Event().wait)
    child.start()
    child.terminate()
    child.join()
    return [squares, child.exitcode]

@melra.workflow
def job(method):
    melra.ask("Go on?", name="go")
    return crunch(method)
"""


def logged(caplog):
    return [record for record in caplog.records if record.name == "melra"]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_started_run_has_its_callers_context_in_every_drive(either, is_async):
    seen = melra.read(name="seen")(lambda: REQUEST.get())

    def plain():
        return [seen(), melra.ask("?"), seen()]

    async def awaited():
        return [seen(), await melra.ask("?"), seen()]

    flow, handles = melra.workflow(name="in_context")(awaited if is_async else plain), {}
    for name in ("one", "two"):
        token = REQUEST.set(name)
        handles[name] = either.start(flow, run_id=name)
        REQUEST.reset(token)
    for name, handle in handles.items():
        assert handle.wait().status == "awaiting_input"
        either.answer(name, "ask", "yes")
        assert handle.wait().result == [name, "yes", name]


@pytest.mark.parametrize(
    ("kind", "error", "status"),
    [
        (melra.read, ValueError("the cause"), "failed"),
        (melra.mutation, ValueError("the cause"), "recovery_required"),
        (melra.read, NameError("the cause"), "suspended"),
    ],
)
def test_a_started_run_that_stops_is_logged_once_with_its_cause(
    engine, caplog, kind, error, status
):
    @kind
    def troubled():
        raise error

    engine.start(melra.workflow(name="troubled_flow")(lambda: troubled()), run_id="r")
    until(lambda: logged(caplog))
    engine.start(melra.workflow(name="fine_flow")(lambda: None)).wait()
    (record,) = logged(caplog)
    assert f"run r is {status}" in record.getMessage()
    assert "the cause" in record.getMessage()


def test_an_answer_to_a_name_that_is_never_asked_is_reported(engine, caplog):
    flow = melra.workflow(name="shipping")(lambda: melra.ask("Ship?", name="ship"))
    engine.run(flow, run_id="r")
    engine.answer("r", "shipp", "no")
    assert "'shipp' has been asked; the answer is kept. r waits at ship" in caplog.text
    engine.answer("r", "ship", "yes")
    engine.resume("r")
    assert "r ended without asking 'shipp'" in caplog.text


@pytest.mark.parametrize(
    ("driver", "method"), [("command", "fork"), ("command", "spawn"), ("worker", "fork")]
)
def test_a_steps_child_processes_work_and_end_on_sigterm(machine, driver, method):
    (machine.work / "pools.py").write_text(POOLS)
    run = ["workflow", "run", "pools.py:job", "--id", "r", "--set", f"method={method}"]
    if driver == "worker":
        machine.melra(*run, exit=4)
        machine.spawn("worker", "--app", "pools.py")
        with machine.open_engine() as engine:
            engine.answer("r", "go", "yes")
            until(lambda: engine.get("r").status == "verified_complete")
    else:
        assert machine.call(*run, "--input", "go=yes").stderr == ""
    assert machine.inspect("r", "--reveal")["outputs"]["result"] == [[1, 4], -15]


def test_a_secret_is_no_answer_for_a_definition(engine):
    engine.plan(definition(typed("ask", "human_input", prompt="?")), run_id="r")
    with pytest.raises(melra.UsageError, match="holds a secret"):
        engine.answer("r", "ask", pydantic.SecretStr("hunter2"))


OWN_HANDLER = """
import os, signal, melra

@melra.read
def child_has_it():
    signal.signal(signal.SIGTERM, handler := lambda *_: None)
    child = os.fork() or os._exit(signal.getsignal(signal.SIGTERM) is handler)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

@melra.workflow
def job():
    return child_has_it()
"""


def test_a_forked_child_keeps_a_handler_that_its_step_installed(machine):
    (app := machine.work / "app.py").write_text(OWN_HANDLER)
    machine.melra("workflow", "run", f"{app}:job", "--id", "r")
    assert machine.inspect("r", "--reveal")["outputs"]["result"] == 1
