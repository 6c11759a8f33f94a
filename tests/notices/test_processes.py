"""Real workers: killed while they tell, with two projects, and with a webhook."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random

import pytest

import melra
from melra.api.notices.subscribers import declare
from melra.api.notices.webhook import Webhook
from tests.cli.test_looking import SECRET
from tests.notices.flows import fail, settle
from tests.support.documents import definition, effect, node
from tests.support.machine import until

APP = """\
import logging, os, time
import melra

logging.basicConfig(level=logging.DEBUG)

@melra.read(retries=0)
def look() -> None:
    raise melra.Fail("down")

@melra.workflow
def main() -> None:
    look()

@melra.on("failed", "cancelled")
def alert(run, notice):
    with open("ledger", "a") as ledger:
        print(f"{os.path.basename(os.path.dirname(__file__))}:{run.id}:{notice.id}", file=ledger)
    while run.id == "held" and not os.path.exists("held.go"):
        time.sleep(0.005)
"""
TOKEN = "/hooks/T0KEN-in-the-path?key=T0KEN-in-the-query"


def project(machine, folder, name=None):
    (root := machine.work / folder).mkdir()
    (root / "shop.py").write_text(APP)
    if name:
        (root / "pyproject.toml").write_text(f'[project]\nname = "{name}"\n')
    return str(root / "shop.py")


def run_and_fail(machine, app, run_id):
    done = machine.spawn("workflow", "run", f"{app}:main", "--id", run_id)
    assert json.loads(done.communicate()[0])["status"] == "failed"


def heard(machine):
    return [line.rpartition(":")[0] for line in machine.ledger]


@pytest.mark.both_stores
def test_a_call_that_a_kill_cuts_short_is_made_again_by_the_next_release(machine):
    old, new = project(machine, "old", "shop"), project(machine, "new", "shop")
    run_and_fail(machine, old, "held")
    first = machine.worker_process("--app", old)
    until(lambda: machine.ledger)
    machine.worker()  # It lacks the function.
    first.kill()
    first.wait()
    machine.let_workers_look()
    machine.release("held")

    machine.worker_process("--app", new)
    until(lambda: len(machine.ledger) == 2)

    assert heard(machine) == ["old:held", "new:held"]
    assert len({line.rpartition(":")[2] for line in machine.ledger}) == 1


@pytest.mark.parametrize("are_named", [False, pytest.param(True, marks=pytest.mark.long)])
def test_two_projects_each_hear_of_their_own_runs_and_of_definitions(machine, are_named):
    apps = {name: project(machine, name, are_named and name) for name in "ab"}
    for name, app in apps.items():
        run_and_fail(machine, app, f"of-{name}")
    shared = machine.run(node("x", effect("x", exit=1)), exit=2)["id"]
    worker, _ = (machine.worker_process("--app", app) for app in apps.values())

    until(lambda: {f"a:{shared}", f"b:{shared}"} <= {*heard(machine)})
    worker.terminate()
    assert "is not told of runs such as of-b" in worker.communicate()[1]

    assert sorted(heard(machine)[1:]) == sorted(["a:of-a", "b:of-b", f"a:{shared}", f"b:{shared}"])


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.posts.append((self.path, self.headers["Idempotency-Key"], body))
        answer = self.server.answers.pop(0) if self.server.answers else 204
        if answer == "drip":
            self.wfile.write(b"HTTP/1.1 200 OK\r\n")
            with suppress(OSError):
                while not self.server.closing.wait(0.02):
                    self.wfile.write(b"X-Wait: 1\r\n")
        elif answer == "echo":
            self.wfile.write(self.path.encode() + b"\r\n\r\n")
        else:
            self.send_response(answer)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.posts, server.answers, server.closing = [], [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}{TOKEN}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@melra.mutation(approval=True)
def told_refund(card: str) -> None:
    pass


@melra.workflow
def told_refunding(card: str) -> None:
    told_refund(card)


@melra.workflow
def told_listener() -> None:
    melra.receive("news")


def test_a_worker_posts_what_needs_a_person_redacted_and_keeps_its_url_to_itself(machine, receiver):
    machine.policy()
    with machine.engine() as engine:
        engine.run(told_listener)
        engine.run(told_refunding, SECRET, run_id="refund")
        fail(engine, "order")
    task = machine.task(effect(SECRET), exit=3)["task"]
    machine.env["MELRA_NOTIFY"] = receiver.url

    worker = machine.spawn("worker", "-v", "--app", project(machine, "shop"))
    until(lambda: len(receiver.posts) == 3)
    worker.terminate()
    logged = "".join(worker.communicate())

    refund, order, lone = (body for _, _, body in receiver.posts)
    assert all((path, key) == (TOKEN, body["id"]) for path, key, body in receiver.posts)
    assert refund["text"].splitlines() == [
        "Run refund of told_refunding needs approval",
        "told_refund#1",
        "melra workflow inspect refund",
    ]
    assert (order["status"], order["run"]["id"], order["isOver"]) == ("failed", "order", False)
    assert "&lt;!channel&gt;" in order["text"]
    assert (lone["status"], lone["task"]["id"]) == ("awaiting_approval", task["id"])
    for hidden in (SECRET, "APPROVE", task["approval"]["actionDigest"][:12]):
        assert hidden not in json.dumps(receiver.posts)
    assert f"telling the webhook at http://127.0.0.1:{receiver.server_port} about" in logged
    assert "T0KEN" not in logged
    assert not any(b"T0KEN" in path.read_bytes() for path in machine.home.glob("melra.*"))


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (500, "it answered 500"),
        (307, "redirects are not followed"),
        ("echo", "no answer in HTTP"),
        ("drip", "took more than 0.5 s"),
    ],
)
def test_a_post_is_repeated_until_it_is_taken(machine, receiver, caplog, answer, said):
    receiver.answers.append(answer)
    declare(webhook := Webhook(receiver.url, ["cancelled"]))
    if answer == "drip":
        webhook.timeout_seconds = 0.5
    with machine.engine() as engine:
        fail(engine, "unwanted")
        engine.cancel(engine.run(told_listener).id)
        engine.work()
        settle(engine)

    assert len(receiver.posts) > 1
    assert {(path, key) for path, key, _ in receiver.posts} == {(TOKEN, receiver.posts[0][1])}
    assert said in caplog.text
    assert "T0KEN" not in caplog.text


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--notify", f"localhost{TOKEN}"], "must be http:// or https://"),
        (["--notify", "http://me:T0KEN@127.0.0.1/"], "no login"),
        (["--notify", "http://127.0.0.1/", "--notify-on", "failed,parked"], "'parked' is not a"),
        (["--notify", ""], "must be http://"),
        (["--notify-on", "failed"], "needs a URL"),
    ],
)
def test_a_bad_option_is_refused_without_quoting_the_url(machine, flags, said):
    refusal = machine.error("worker", *flags)

    assert said in refusal
    assert "T0KEN" not in refusal
    assert not machine.home.exists()


@pytest.mark.long
@pytest.mark.both_stores
def test_nothing_is_lost_wherever_its_workers_are_killed(machine):
    app, random = project(machine, "shop"), Random(0)
    workers = [machine.worker_process("--app", app) for _ in range(2)]
    names = []
    with machine.engine() as engine:
        for turn in range(24):
            for _ in range(random.randrange(1, 20)):
                names.append(name := f"order-{len(names)}")
                engine.cancel(engine.plan(definition(node("a", effect("a"))), run_id=name).id)
            # It is killed before it has recorded that it told of these, or anywhere earlier.
            if random.random() < 0.5:
                until(lambda last=f"shop:{names[-1]}": last in heard(machine))
            workers[turn % 2].kill()
            workers[turn % 2] = machine.worker_process("--app", app)
        settle(engine)

    assert {*heard(machine)} == {f"shop:{name}" for name in names}
    assert len({*machine.ledger}) == len(names)
    assert machine.melra("log", "verify")["ok"]
