"""What a call costs, in counts that do not depend on the machine, and what it never skips."""

import re
from functools import partial

import pytest

from tests.support.documents import file, write
from tests.support.machine import MELRA, require
from tests.support.server import StdioServer, executing

CALLS = {
    "write": r"pwrite64\(\d+<[^>]*melra\.sqlite-wal>",
    "sync": r"f(data)?sync\(\d+<[^>]*melra\.sqlite-wal>",
    "change": r'rename\w*\(.*"out\.txt"',
    "answer": r'write\(\d+<pipe[^>]*>, "\{\\"jsonrpc',
}


@pytest.fixture(scope="module")
def traces(shared):
    """For each call by name, what the server did before it answered."""
    require("strace")
    output = shared.root / "trace"
    watched = "trace=pwrite64,write,fsync,fdatasync,/^rename"
    strace = ["strace", "-f", "-y", "--seccomp-bpf", "-e", watched, "-o", str(output)]
    spawn = shared.spawn
    shared.spawn = lambda *args, program, **more: spawn(*args, program=[*strace, *MELRA], **more)
    shared.env["MELRA_HARNESS_TOOLS"] = "1"
    server, names = StdioServer(shared), ["greeting"]

    def call(name, tool, status, **arguments):
        names.append(name)
        answer = server.call(tool, **arguments)
        assert answer.get("task", answer)["status"] == status
        return answer

    execute = partial(call, tool="melra_execute", status="verified_success")
    call("first", "read_file", "verified_success", path="app.py")
    call("read", "read_file", "verified_success", path="app.py")
    call("denied", "read_file", "blocked", path="../outside")
    call("asking", "write_file", "approval_required", path="other.txt", content="text")
    read = call("plan", "melra_plan", "planned", **file("read", "app.py"))
    execute("planned read", **executing(read))
    change = call("plan of a change", "melra_plan", "awaiting_approval", **write("out.txt"))
    execute("change", **executing(change))
    server.stop()
    lines = output.read_text().splitlines()
    seen = [name for line in lines for name, call in CALLS.items() if re.search(call, line)]
    return dict(zip(names, map(str.split, " ".join(seen).split("answer")[:-1]), strict=True))


@pytest.mark.parametrize(
    ("name", "syncs"),
    [("read", 1), ("denied", 1), ("asking", 1), ("plan", 1), ("planned read", 1), ("change", 2)],
)
def test_acknowledged_is_durable_for_each_call_with_no_sync_to_spare(traces, name, syncs):
    assert traces[name][-2:] == ["write", "sync"]
    assert traces[name].count("sync") == syncs


def test_log_first_an_approval_and_its_intent_are_synced_before_the_change(traces):
    calls = traces["change"]
    assert calls[: calls.index("change")][-2:] == ["write", "sync"]
