"""A call that has a long run to load holds up no other, and the next need not load it again."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import anyio
import pytest

from melra.core.values import Caller
from melra.engine.runtime import Runtime
from melra.engine.settings import Settings
from melra.errors import MelraError
from melra.log import codec, pruning
from melra.log.stream import Stream
from melra.server import recent
from melra.server.service import Service
from tests.support.documents import definition, info, node, write
from tests.support.server import Tools, executing

LONG = definition(node("n0", info()), *(node(f"n{n + 1}", info(), f"n{n}") for n in range(250)))
SHORT = definition(node("a", info()), node("b", info(), "a"), node("c", info(), "b"))
PATIENCE_SECONDS = 30


class Direct(Tools):
    """A server with no transport."""

    def __init__(self, machine, stack):
        settings = Settings(home=machine.home, workspace=machine.work)
        self.runtime = stack.enter_context(Runtime(settings, long_lived=True, serves=True))
        self.runtime.ensure_store()
        looking = stack.enter_context(Runtime(settings))
        self._service = Service(self.runtime, looking, ordinary_names=False)

    def call(self, tool, /, **arguments):
        return anyio.run(self._service.call, tool, arguments, Caller(), "2025-11-25")

    def code(self, tool, /, **arguments):
        with pytest.raises(MelraError) as raised:
            self.call(tool, **arguments)
        return raised.value.code


@pytest.fixture
def serve(machine):
    with ExitStack() as stack:
        yield lambda: Direct(machine, stack)


@pytest.fixture
def loads(monkeypatch):
    """The ids of the streams that have been read from their beginning."""
    found, load = [], Stream.load

    def noting(stream, reader, **options):
        load(stream, reader, **options)
        found.extend([stream.id] if stream.state.sequence else [])

    monkeypatch.setattr(Stream, "load", noting)
    return found


def in_mid_load(monkeypatch, run, slow, meanwhile):
    """What `slow` gives, if `meanwhile` must end before it can decode the run's first event."""
    is_decoding, may_go_on, decode = threading.Event(), threading.Event(), codec.decode_stored

    def held(keys, row):
        if row.stream == run["id"] and not is_decoding.is_set():
            is_decoding.set()
            may_go_on.wait()
        return decode(keys, row)

    monkeypatch.setattr(codec, "decode_stored", held)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(slow)
        try:
            assert is_decoding.wait(PATIENCE_SECONDS)
            pool.submit(meanwhile).result(PATIENCE_SECONDS)
        finally:
            may_go_on.set()
    return call.result()


@pytest.mark.parametrize(
    ("tool", "arguments", "status"),
    [
        ("melra_workflow_advance", {}, "running"),
        ("melra_workflow_control", {"action": "pause"}, "paused"),
        ("melra_workflow_cancel", {}, "cancelled"),
        ("melra_workflow_status", {}, "planned"),
    ],
)
def test_other_calls_are_answered_while_a_run_is_loaded(
    serve, monkeypatch, tool, arguments, status
):
    run, server = serve().plan_run(LONG), serve()

    def others():
        assert server.status(server.do(write("out.txt"))["task"]) == "verified_success"

    answer = in_mid_load(
        monkeypatch, run, lambda: server.call(tool, workflowId=run["id"], **arguments), others
    )
    assert answer.get("run", answer)["status"] == status


def test_other_calls_are_answered_while_a_waves_events_are_read(serve, monkeypatch):
    server = serve()
    run = server.plan_run(SHORT)
    after = in_mid_load(monkeypatch, run, lambda: server.advance(run), lambda: server.do(info()))
    assert after["nodes"]["a"]["status"] == "verified_complete"


def test_a_run_that_is_pruned_between_two_pages_is_gone_and_not_damaged(serve, monkeypatch):
    other, server = serve(), serve()
    run, journal = other.plan_run(LONG), other.runtime.journal
    other.call("melra_workflow_cancel", workflowId=run["id"])
    monkeypatch.setattr("melra.log.stream._PAGE_ROWS", 1)

    def prune():
        assert pruning.prune(journal, journal.now() + 1, journal.now()).runs == 1

    def advance():
        return server.code("melra_workflow_advance", workflowId=run["id"])

    assert in_mid_load(monkeypatch, run, advance, prune) == "workflow_pruned"


def test_what_a_server_has_planned_is_never_loaded(serve, loads):
    server = serve()
    assert server.drive(server.plan_run(SHORT))["status"] == "verified_complete"
    assert server.do(write("out.txt"))["task"]["status"] == "verified_success"
    assert loads == []


def test_a_kept_stream_learns_what_others_have_done(serve, machine):
    server, other = serve(), serve()
    run, task = server.plan_run(SHORT), server.plan(write("out.txt"))
    other.advance(run)
    wave = server.call("melra_workflow_advance", workflowId=run["id"])
    assert [each["nodeId"] for each in wave["tasks"]] == ["b"]
    other.call("melra_execute", **executing(task))
    (machine.work / "out.txt").unlink()
    assert server.call("melra_execute", taskId=task["id"])["task"]["attempts"] == 1
    assert not (machine.work / "out.txt").exists()


@pytest.mark.parametrize(("limit", "value"), [("_MOST_STREAMS", 1), ("_MOST_BYTES", 1)])
def test_the_oldest_stream_makes_room(serve, loads, monkeypatch, limit, value):
    monkeypatch.setattr(recent, limit, value)
    server = serve()
    tasks = [server.plan(info()), server.plan(info())]
    for task in tasks:
        assert server.call("melra_execute", **executing(task))["receipt"]["success"]
    assert loads == [tasks[0]["id"]]
