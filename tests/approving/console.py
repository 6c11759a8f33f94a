"""`melra console` as a real process, and the plainest client for it."""

import itertools
import json

import httpx

from tests.support.documents import definition, write

SHOP = """\
import logging, os

import melra

with open("imports", "a") as imports:
    imports.write(f"{os.getpid()}\\n")

def note(name):
    with open("ledger", "a") as ledger:
        ledger.write(f"{name}\\n")

@melra.mutation(approval=True)
def refund(order: str, cents: int = 1250) -> None:
    note(order)
    if order == "A-1":
        raise TimeoutError("the gateway hung up")

@melra.mutation
def charge(customer: str) -> str:
    note("charge")
    logging.getLogger("shop").warning("calling the gateway")
    raise TimeoutError("no reply")

@melra.read
def price(sku: str) -> int:
    return {"tea": 450}[sku]

@melra.workflow
def refunds(count: int = 3) -> None:
    refund.map([f"A-{n}" for n in range(count)])

@melra.workflow
def checkout() -> str:
    return charge("ada lovelace")

@melra.workflow
def quote() -> None:
    price.map(["tea", "saucer"])

@melra.workflow
def restock() -> int:
    return melra.ask("How many cups?", name="cups", returns=int)

@melra.workflow
def chat() -> object:
    return melra.receive("say").value
"""


class Console:
    def __init__(self, machine, *flags):
        self.machine, self.process = machine, machine.spawn("console", *flags)
        lines = list(itertools.takewhile(lambda line: line != "}\n", self.process.stdout))
        assert lines, self.process.stderr.read()
        self.link = json.loads("".join(lines) + "}")["link"]
        self.base, _, self.token = self.link.partition("/#")
        self.port = httpx.URL(self.base).port
        self.http = httpx.Client(base_url=self.base, trust_env=False, timeout=100)

    def enter(self):
        self.key = self.http.post("/api/enter", json={"token": self.token}).json()["key"]
        self.http.headers["Authorization"] = f"Bearer {self.key}"
        return self

    def new_link(self):
        return self.machine.melra("console", "--link", "--port", self.port)["link"]

    def get(self, path, **query):
        return self.http.get(f"/api/{path}", params=query).raise_for_status().json()

    def post(self, path, **body):
        return self.http.post(f"/api/{path}", json=body).raise_for_status().json()

    def waiting(self):
        return [each["id"] for each in self.post("approvals/list")["tasks"]]

    def sheet(self, task_id):
        return self.post("approvals/sheets", tasks=[task_id])["sheets"][0]

    def send_verdict(self, shown, verdict, *, headers=None, **more):
        body = {"verdict": verdict, "versions": {shown["id"]: shown["version"]}, **more}
        return self.http.post("/api/approvals/decide", json=body, headers=headers)

    def verdict(self, shown, verdict, **more):
        """What came of it, or its error."""
        return self.send_verdict(shown, verdict, **more).json()["outcomes"][shown["id"]]

    def look_at(self, kind, **subject):
        """The sheet of a decision, and a function that makes it as it was shown."""
        shown = self.post("decisions/sheet", kind=kind, **subject)

        def decide(**given):
            body = {"kind": kind, **subject, "version": shown["version"], **given}
            return self.http.post("/api/decisions/decide", json=body)

        return shown, decide

    def decide(self, kind, given=None, **subject):
        return self.look_at(kind, **subject)[1](**given or {}).raise_for_status().json()

    def offers(self, **subject):
        return [each["kind"] for each in self.get("offers", **subject)["offers"]]

    def stop(self):
        """It must go quietly. Gives what it said on stderr."""
        self.http.close()
        self.process.terminate()
        stdout, stderr = self.process.communicate()
        assert (self.process.returncode, stdout) == (0, ""), stderr
        assert "Traceback" not in stderr, stderr
        return stderr


def drive(machine, run_id, *flags, exit=0):
    """In a process of its own, so that no step is left registered in this one."""
    app = ("--app", "shop.py")
    return machine.melra("workflow", "resume", run_id, *app, *flags, exit=exit, input="")


def run_anew(machine, *nodes, exit=0):
    """Tests share a home, where the same work may have been left unfinished."""
    path = machine.save(definition(*nodes))
    return machine.melra("workflow", "run", path, "--yes", "--new", exit=exit)


def start(machine, workflow, *flags, exit):
    """The id of a new run of one of the shop's workflows."""
    if not (app := machine.work / "shop.py").exists():
        app.write_text(SHOP)
    arguments = ("workflow", "run", f"shop.py:{workflow}", "--new", *flags)
    return machine.melra(*arguments, exit=exit, input="")["id"]


def ask(machine, request):
    """The id of a new task that awaits approval."""
    return machine.task(request, exit=3)["task"]["id"]


def status(machine, task_id):
    return machine.melra("inspect", task_id)["task"]["status"]


def refusal(response):
    return response.status_code, response.json()["error"]["code"]


def ask_through_a_link(machine):
    """A write whose target changes with the returned function, once it is assessed again."""
    for name in ("first", "second"):
        (machine.work / name).mkdir(exist_ok=True)
    (link := machine.work / "link").unlink(missing_ok=True)
    link.symlink_to("first")
    task_id = ask(machine, write("link/out"))

    def change():
        link.unlink()
        link.symlink_to("second")
        machine.melra("run", "--task", task_id, exit=3)

    return task_id, change


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def values(page, name):
    """The texts of one field of the open task."""
    field = page.locator(".facts > div", has=page.get_by_text(name, exact=True))
    return field.locator("dd .exact" if name == "Goal" else "dd code")
