"""`workflows/service/` survives the death of every process, on hosts that never come back."""

import itertools
import runpy
import shutil
import signal
import socket
import subprocess
import sys
import threading
from collections import Counter
from contextlib import ExitStack, closing
from uuid import uuid4

import httpx
import pytest

from tests.support import postgres, processes
from tests.support.machine import ROOT, Machine, until

EXAMPLE = ROOT / "workflows" / "service"
PROVIDER_LIMIT, STOCK = 3, 100
CUSTOMERS = ["ada", "bo", "cy", "di", "ed"]
ENDS = ("verified_complete", "failed")
IMPATIENT = "from melra.engine import granter\ngranter.ABSENCE_SECONDS = 0.5\n"


class Provider(runpy.run_path(EXAMPLE / "provider.py")["Provider"]):
    """It can hold charges up, either on their way in or once they are made."""

    def __init__(self):
        super().__init__()
        self.hold_at, self.held, self.late_replies = None, [], []
        self.in_flight, self.most_in_flight = set(), 0
        self.on_arrival = None

    def charge(self, request):
        with self.lock:
            self.in_flight.add(call := object())
            self.most_in_flight = max(self.most_in_flight, len(self.in_flight))
        self.on_arrival(request)
        is_late = self._hold("arrival")
        status, reply = super().charge(request)
        if is_late:
            self.late_replies.append(status)
        elif status == 200:
            self._hold("reply")
        self.in_flight.discard(call)
        return status, reply

    def _hold(self, moment):
        if self.hold_at != moment:
            return False
        self.held.append(gate := threading.Event())
        return gate.wait()

    def release(self):
        self.hold_at = None
        while self.held:
            self.held.pop().set()


class Service:
    def __init__(self, stack, root, preamble):
        if not postgres.programs():
            pytest.skip(postgres.INSTALL)
        self.cluster = stack.enter_context(postgres.Cluster())
        self.provider = provider = stack.enter_context(Provider())
        threading.Thread(target=provider.serve_forever, args=[0.01], daemon=True).start()
        stack.callback(provider.shutdown)
        stack.callback(provider.release)
        provider.on_arrival = self._note_overtaking
        self.listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        address = f"http://127.0.0.1:{self.listener.getsockname()[1]}/orders/"
        self.client = stack.enter_context(
            httpx.Client(base_url=address, timeout=60, trust_env=False)
        )
        self.machine = stack.enter_context(closing(Machine(root, self.cluster.new_database())))
        self.machine.env |= {
            "MELRA_PAYLOAD_KEY": postgres.KEY,
            "SHOP_DATABASE_URL": self.cluster.url().replace("://", "+psycopg://"),
            "SHOP_PROVIDER_URL": provider.url,
        }
        self.machine.call(EXAMPLE / "tables.py", program=[sys.executable], check=True)
        # The web process can import none of the workflow's code.
        shutil.copy(EXAMPLE / "web.py", self.machine.work)
        self._worker = root / "worker.py"
        self._worker.write_text(f"{preamble}from melra.cli import main\nmain()\n")
        self.orders, self.overtaken = {}, []
        self._running, self._numbers = [], itertools.count()
        stack.callback(self.kill_all)

    def start_web(self):
        argv = ["-m", "uvicorn", "web:app", "--fd", str(fd := self.listener.fileno())]
        self._start(subprocess.Popen, [*argv, "--no-access-log"], pass_fds=[fd])

    def start_workers(self):
        argv = [self._worker, "worker", "--app", EXAMPLE / "flows.py"]
        return [self._start(processes.start, argv) for _ in range(2)]

    def _start(self, how, argv, **options):
        home = self.machine.root / f"container-{next(self._numbers)}"
        env = self.machine.env | {"MELRA_HOME": str(home)}
        with home.with_suffix(".log").open("w") as log:
            argv = [sys.executable, *argv]
            process = how(argv, env=env, cwd=self.machine.work, stderr=log, **options)
        self._running.append((process, home))
        return process

    def kill_all(self):
        for process, _ in self._running:
            process.kill()
        while self._running:
            process, home = self._running.pop()
            process.wait()
            shutil.rmtree(home, ignore_errors=True)
            print(home.with_suffix(".log").read_text())
        # What the dead have sent is beyond any limit.
        self.provider.in_flight.clear()
        self.provider.hold_at = None

    def place(self, customer, card="good", count=1):
        order = {"customer": customer, "card": card, "sku": "tea", "count": count}
        self.orders[key := str(uuid4())] = order
        assert self.client.put(key, json=order).status_code == 202
        return key

    def place_for_all(self):
        for customer in CUSTOMERS * 2:
            self.place(customer)

    def reserved(self):
        return [key for (key,) in self.cluster.sql("SELECT order_id FROM reservations")]

    def _note_overtaking(self, request):
        """While an order is being charged, none of its customer's later ones may have begun."""
        orders = self.orders.copy()
        own = [k for k in orders if orders[k]["customer"] == orders[request["order"]]["customer"]]
        self.overtaken += set(own[own.index(request["order"]) + 1 :]) & set(self.reserved())

    def settle(self):
        """Gives what the web process says of each order, once all have ended."""
        for key in self.orders:
            until(lambda key=key: self.client.get(key).json()["status"] in ENDS)
        return {key: self.client.get(key).json() for key in self.orders}

    def assert_all_is_in_order(self, *refused):
        said, sql = self.settle(), self.cluster.sql
        paid = [key for key in self.orders if key not in refused]
        charges = self.provider.charges
        assert Counter(each["order"] for each in charges) == Counter(paid)
        assert Counter(self.reserved()) == Counter(paid)
        assert sql("SELECT units FROM stock") == [(STOCK - len(paid),)]
        assert {key: said[key]["charge"] for key in paid} == {c["order"]: c["id"] for c in charges}
        assert (self.provider.most_in_flight, self.overtaken) == (PROVIDER_LIMIT, [])

        until(lambda: sql("SELECT * FROM counts"))
        self.machine.melra("schedule", "pause", "stocktaking")
        with self.machine.open_engine() as engine:
            until(lambda: all(run.status in ENDS for run in engine.runs()))
            errors = {run.id: run.error for run in engine.runs("failed")}
            assert set(errors) == set(refused)
            fired = len(engine.runs(name="stocktaking"))
        assert sql("SELECT count(*), count(DISTINCT at) FROM counts") == [(fired, fired)]
        return errors


@pytest.fixture
def service(request, tmp_path):
    with ExitStack() as stack:
        yield Service(stack, tmp_path, getattr(request, "param", IMPATIENT))


@pytest.mark.timeout(240)
@pytest.mark.parametrize(
    "service",
    [pytest.param(IMPATIENT, id="quick"), pytest.param("", id="as-is", marks=pytest.mark.long)],
    indirect=True,
)
def test_every_process_is_killed_three_times_and_each_order_is_fulfilled_once(service):
    provider, cluster = service.provider, service.cluster

    provider.hold_at = "arrival"
    service.start_web(), service.start_workers(), service.place_for_all()
    until(lambda: len(provider.held) >= PROVIDER_LIMIT)
    until(lambda: len(service.reserved()) >= len(CUSTOMERS))
    service.kill_all()
    assert (len(provider.held), provider.charges) == (PROVIDER_LIMIT, [])

    provider.hold_at = "reply"
    service.start_web(), service.start_workers()
    declined, too_many = service.place("ada", card="bad"), service.place("bo", count=STOCK + 1)
    until(lambda: len(provider.held) >= 2 * PROVIDER_LIMIT)
    service.kill_all()
    assert len(provider.charges) == PROVIDER_LIMIT

    with cluster.connect() as rival, rival.transaction():
        rival.execute("SELECT * FROM stock FOR UPDATE")
        service.start_web(), service.start_workers(), service.place("flo")
        halfway = "starts_with(query, 'UPDATE stock') AND wait_event_type = 'Lock'"
        until(lambda: cluster.sql(f"SELECT pid FROM pg_stat_activity WHERE {halfway}"))
        service.kill_all()

    service.start_web(), service.start_workers()
    for key, order in service.orders.items():
        assert service.client.put(key, json=order).status_code == 202
    service.settle()
    # Only now do the first workers' requests come in.
    provider.release()
    until(lambda: len(provider.late_replies) == PROVIDER_LIMIT)

    errors = service.assert_all_is_in_order(declined, too_many)
    assert provider.late_replies == [409] * PROVIDER_LIMIT
    assert provider.calls["throttled"]
    assert "the card was declined" in errors[declined]
    assert "too little tea" in errors[too_many]
    assert service.client.put(declined, json=service.orders[too_many]).status_code == 409
    assert service.client.get(str(uuid4())).status_code == 404


@pytest.mark.long
def test_the_database_crashes_under_processes_that_live_on(service):
    provider = service.provider
    provider.hold_at = "reply"
    service.start_web(), service.start_workers(), service.place_for_all()
    until(lambda: len(provider.held) >= PROVIDER_LIMIT)
    until(lambda: len(service.reserved()) >= len(CUSTOMERS))

    service.cluster.stop(signal.SIGQUIT)
    key, order = str(uuid4()), {"customer": "flo", "card": "good", "sku": "tea", "count": 1}
    assert service.client.put(key, json=order).status_code == 503
    service.cluster.start()
    provider.release()
    service.orders[key] = order
    until(lambda: service.client.put(key, json=order).status_code == 202)

    service.assert_all_is_in_order()


@pytest.mark.long
def test_a_worker_that_is_told_to_stop_leaves_nothing_in_doubt(service):
    provider = service.provider
    provider.hold_at = "reply"
    service.start_web()
    old = service.start_workers()
    service.place_for_all()
    until(lambda: len(provider.held) >= PROVIDER_LIMIT)

    for worker in old:
        worker.terminate()
    service.start_workers()
    provider.release()

    assert [worker.wait() for worker in old] == [0, 0]
    service.assert_all_is_in_order()
    assert provider.calls["checks"] == 0


@pytest.mark.long
def test_the_one_command_takes_postgresql(machine, cluster):
    done = machine.call(EXAMPLE / "run.py", cluster.url(), program=[sys.executable])
    assert done.returncode == 0, done.stderr
    assert (done.stdout.count("charges: 1  verified"), done.stdout.count("charges: 0")) == (6, 2)
