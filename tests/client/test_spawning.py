"""Clients that start a server of their own."""

import asyncio
import json
import os
import signal
import sys

import anyio
import pytest

from melra import MelraClient
from melra.client import stdio
from tests.client.helpers import eventually, fails, running, spawning
from tests.support.documents import effect, file, info, write
from tests.support.machine import is_alive

pytestmark = pytest.mark.anyio

TELLS_ITS_ENVIRONMENT = """
import json, os, sys
sys.exit(json.dumps({k: v for k, v in os.environ.items() if k.startswith("MELRA_")}))
"""
GARBLES_ANSWERS = """
import subprocess, sys
server = subprocess.Popen([sys.executable, "-m", "melra", "serve"], stdout=subprocess.PIPE)
for line in server.stdout:
    sys.stdout.buffer.write(b"progress 50%" + line if b"structuredContent" in line else line)
    sys.stdout.flush()
"""
NEVER_ANSWERS_OR_ENDS = """
import os, signal, sys
signal.signal(signal.SIGTERM, signal.SIG_IGN)
sys.stdin.readline()  # Until it is spoken to, the client may not know that it has started.
open(os.environ["PID"] + ".new", "w").write(str(os.getpid()))
os.rename(os.environ["PID"] + ".new", os.environ["PID"])
signal.pause()
"""
WITHOUT_THE_EXTRA = """
import sys
sys.modules["mcp"] = None
from melra import MelraClient
assert "anyio" not in sys.modules
from melra import *
try:
    MelraClient()
except MelraError as error:
    print(error)
"""


@pytest.mark.parametrize("anyio_backend", ["trio"])
async def test_by_default_it_starts_this_interpreters_server(machine, monkeypatch):
    monkeypatch.setenv("MELRA_DATABASE_URL", "postgresql:///production")
    monkeypatch.setenv("MELRA_POLICY", str(machine.policy(mutations="deny")))
    monkeypatch.chdir(machine.work)
    (machine.work / "click.py").write_text("raise SystemExit('the workspace was imported')")
    options = {"workspace": machine.work, "data_directory": machine.home}
    async with MelraClient(**options, env={"MELRA_HARNESS_TOOLS": "1"}) as client:
        content = "é\n\u2028" * 100_000
        task = await client.plan(write("note", content))
        await client.execute(task["id"], task["approval"])
        read = await client.call_tool("read_file", {"path": "note"})
        assert read["result"]["content"] == content
        with fails("message_too_large"):
            await client.plan(write("large", "x" * (33 << 20)))
        async with anyio.create_task_group() as group:
            for _ in range(10):
                group.start_soon(client.plan, file("stat", "note"))
    assert (machine.home / "melra.sqlite").exists()


async def environment_given(**options):
    with fails("server_not_started") as caught:
        async with running(TELLS_ITS_ENVIRONMENT, **options):
            pass
    return json.loads(caught.value.message.splitlines()[-1])


async def test_the_server_gets_the_environment_that_an_engine_would(monkeypatch):
    for name in [name for name in os.environ if name.startswith("MELRA_")]:
        monkeypatch.delenv(name)
    ours = {"MELRA_POLICY": "p", "MELRA_DATABASE_URL": "d", "MELRA_MODE": "m", "MELRA_HOME": "h"}
    for name, value in ours.items():
        monkeypatch.setenv(name, value)
    assert await environment_given() == ours
    assert await environment_given(data_directory="") == {"MELRA_MODE": "m", "MELRA_HOME": "."}
    more = {"MELRA_POLICY": "q", "MELRA_WORKSPACE": "loses"}
    assert await environment_given(data_directory="a", workspace="b", env=more) == {
        "MELRA_MODE": "m",
        "MELRA_HOME": "a",
        "MELRA_POLICY": "q",
        "MELRA_WORKSPACE": "b",
    }


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_a_command_that_is_no_server_is_named(tmp_path, capsys):
    for client, said in (
        (MelraClient(command=tmp_path / "absent"), "absent`: No such file"),
        (MelraClient(command=tmp_path), "Permission denied"),
        (running("print('a banner')"), "exited with code 0 before it answered. Check `command`"),
        (running("raise SystemExit('no good')"), "exited with code 1 .* It said:\nno good"),
    ):
        with fails("server_not_started", said):
            async with client:
                pass
    assert capsys.readouterr().err == "no good\n"


async def test_an_answer_that_a_launcher_garbles_is_an_unknown_outcome(machine):
    with fails("outcome_unknown", "garbled an answer"):
        async with running(GARBLES_ANSWERS, env=machine.env) as client:
            await client.plan(info())


async def test_a_server_that_refuses_to_start_is_quoted(machine):
    with fails("server_not_started", "melra: mode_invalid"):
        async with MelraClient(data_directory=machine.home, env={"MELRA_MODE": "odd"}):
            pass


async def test_a_server_that_dies_leaves_the_outcome_unknown(machine):
    async def kill():
        await eventually(lambda: machine.ledger)
        os.kill(machine.pid_of("server"), signal.SIGKILL)

    async with spawning(machine) as client:
        task = await client.plan(effect("charge", hold=True))
        async with anyio.create_task_group() as group:
            group.start_soon(kill)
            with fails("outcome_unknown", "killed by signal 9 .* Read the status"):
                await client.execute(task["id"], task["approval"])
        with fails("server_exited", "nothing was sent"):
            await client.plan(info())
    machine.release("charge")
    async with client:
        again = await client.execute(task["id"], task["approval"])
    assert again["task"]["status"] == "verified_success"
    assert machine.ledger == ["charge"]


async def test_leaving_by_a_timeout_lets_a_change_record_its_outcome(machine):
    async def expire(limit):
        await eventually(lambda: machine.ledger)
        limit.reschedule(0)

    async def charge():
        async with asyncio.timeout(None) as limit, spawning(machine) as client:
            tasks.append(task := await client.plan(effect("charge", hold=True)))
            expiring = asyncio.create_task(expire(limit))
            try:
                await client.execute(task["id"], task["approval"])
            finally:
                await expiring
                machine.release("charge")

    tasks = []
    with pytest.raises(TimeoutError):
        await charge()
    assert not is_alive(machine.pid_of("server"))
    assert machine.melra("inspect", tasks[0]["id"])["task"]["status"] == "verified_success"


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_a_server_that_will_not_end_is_killed(machine, monkeypatch):
    monkeypatch.setattr(stdio, "_SECONDS_BEFORE", {signal.SIGTERM: 0, signal.SIGKILL: 0})
    client = running(NEVER_ANSWERS_OR_ENDS, env={"PID": machine.work / "server.pid"})
    async with anyio.create_task_group() as group:
        group.start_soon(client.__aenter__)
        await eventually((machine.work / "server.pid").exists)
        group.cancel_scope.cancel()
    assert not is_alive(machine.pid_of("server"))


def test_without_the_extra_only_making_a_client_fails(machine):
    done = machine.call("-c", WITHOUT_THE_EXTRA, program=[sys.executable])
    assert done.stdout.startswith("extra_missing: MelraClient needs the extra `server`")
