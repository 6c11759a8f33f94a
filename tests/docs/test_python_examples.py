"""Everything in `workflows/python/` runs."""

import http.client
import json
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from tests.support.machine import ROOT, until

EXAMPLES = ROOT / "workflows" / "python"


def python(machine, *args):
    done = machine.call(*args, program=[sys.executable])
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_etl_job_loads_each_row_and_audits_once_however_often_it_is_run(machine):
    (folder := machine.work / "march").mkdir()
    (folder / "east.csv").write_text("id,amount\na,19.90\nb,0\n")
    (folder / "west.csv").write_text("id,amount\nc,0.10\n")
    for _ in range(2):
        assert python(machine, EXAMPLES / "etl.py", "march", "sales.db") == "2 rows\n"
    with closing(sqlite3.connect(machine.work / "sales.db")) as database:
        assert sorted(database.execute("SELECT * FROM sales")) == [("a", 1990), ("c", 10)]
        assert database.execute("SELECT rows FROM loads").fetchall() == [(2,)]


def test_billing_tells_a_declined_card_from_a_lost_reply(machine):
    assert python(machine, EXAMPLES / "billing.py").splitlines() == [
        "alpha: paid",
        "bravo: bravo's card was declined",
        "charlie: paid",
        "delta: paid",
        "the provider made 3 charges",
    ]


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        yield listening


@contextmanager
def shop(machine, listener):
    """The web app, which is killed on the way out."""
    argv = ["-m", "uvicorn", "shop:app", "--app-dir", EXAMPLES, "--fd", str(listener.fileno())]
    options = {"env": machine.env, "cwd": machine.work, "pass_fds": [listener.fileno()]}
    with subprocess.Popen([sys.executable, *argv], **options) as server:

        def send(method, path, body=None):
            with closing(http.client.HTTPConnection(*listener.getsockname(), 60)) as connection:
                connection.request(method, path, body and json.dumps(body))
                reply = connection.getresponse()
                return {"code": reply.status, **json.load(reply)}

        try:
            yield send
        finally:
            server.kill()


def test_an_order_outlives_its_server_and_ships_once(machine, listener):
    with shop(machine, listener) as send:
        for _ in range(2):
            assert send("POST", "/orders/7")["code"] == 200
        until(lambda: send("GET", "/orders/7")["status"] == "awaiting_input")
    with shop(machine, listener) as send:
        for payment, code in (("p-1", 200), ("p-1", 200), ("p-2", 409)):
            assert send("POST", "/orders/7/paid", {"payment": payment})["code"] == code
        until(lambda: send("GET", "/orders/7")["status"] == "awaiting_approval")
        assert not (machine.work / "shipments.txt").exists()
        assert send("POST", "/orders/7/approve")["code"] == 200
        assert until(lambda: send("GET", "/orders/7")["result"]) == "shipped against p-1"
    assert (machine.work / "shipments.txt").read_text() == "7\n"
