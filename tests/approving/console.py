"""`melra console` as a real process, and the plainest client for it."""

import itertools
import json

import httpx

from tests.support.documents import write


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

    def get(self, path):
        return self.http.get(f"/api/{path}").raise_for_status().json()

    def waiting(self):
        return [each["id"] for each in self.get("tasks")["tasks"]]

    def decide(self, shown, verdict, *, headers=None, **more):
        body = {"verdict": verdict, "version": shown["version"], **more}
        return self.http.post(f"/api/tasks/{shown['id']}/decision", json=body, headers=headers)

    def stop(self):
        """It must go quietly. Gives what it said on stderr."""
        self.http.close()
        self.process.terminate()
        stdout, stderr = self.process.communicate()
        assert (self.process.returncode, stdout) == (0, ""), stderr
        assert "Traceback" not in stderr, stderr
        return stderr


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
