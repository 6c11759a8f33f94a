"""`melra serve` as a real process, and the plainest clients for it."""

import itertools
import json
import ssl
import subprocess

import httpx

from tests.support.machine import MELRA

TOKEN = "the-operators-own-token"
# Each client would otherwise load the certificates for itself. No server here has TLS.
_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
HANDSHAKE = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "test", "version": "1"},
}


class Tools:
    """Calls tools through `rpc(method, params)`, which gives the whole reply."""

    def result(self, tool, /, **arguments):
        return self.rpc("tools/call", {"name": tool, "arguments": arguments})["result"]

    def call(self, tool, /, **arguments):
        result = self.result(tool, **arguments)
        assert not result.get("isError"), result["content"][0]["text"]
        return result["structuredContent"]

    def error(self, tool, /, **arguments):
        result = self.result(tool, **arguments)
        assert result["isError"], result
        return result["content"][0]["text"]

    def code(self, tool, /, **arguments):
        return self.error(tool, **arguments).partition(":")[0]

    def plan(self, request):
        return self.call("melra_plan", **request)

    def status(self, task):
        return self.call("melra_task_status", taskId=task["id"])["status"]

    def do(self, request):
        """Plans it, approves it if need be, and executes it."""
        return self.call("melra_execute", **executing(self.plan(request)))

    def plan_run(self, definition, **more):
        return self.call("melra_workflow_plan", definition=definition, **more)

    def advance(self, run, **more):
        """One wave, with every approval that the run is waiting for."""
        approvals = [approval_of(node) for node in run["nodes"].values() if "approval" in node]
        arguments = {"workflowId": run["id"], "approvals": approvals, **more}
        return self.call("melra_workflow_advance", **arguments)["run"]

    def drive(self, run):
        while run["status"] in ("planned", "running", "awaiting_approval"):
            run = self.advance(run)
        return run


def approval_of(holder):
    return {key: holder["approval"][key] for key in ("approvalId", "phrase")}


def executing(task):
    """The arguments of melra_execute."""
    return {"taskId": task["id"]} | ({"approval": approval_of(task)} if "approval" in task else {})


class HttpClient(Tools):
    def __init__(self, base, token, socket=None):
        self.http = httpx.Client(
            base_url=base,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            transport=httpx.HTTPTransport(uds=socket, verify=_TLS),
            timeout=100,
        )
        self._ids = itertools.count(1)

    def rpc(self, method, params):
        message = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        return self.http.post("/mcp", json=message).raise_for_status().json()

    def get(self, path, **query):
        return self.http.get(f"/api/{path}", params=query).raise_for_status().json()


class HttpServer(HttpClient):
    """It is its own client too, with the operator's token."""

    def __init__(self, machine, *flags):
        machine.env.setdefault("MELRA_HTTP_TOKEN", TOKEN)
        self.process = machine.spawn("serve", *(flags or ("--http", "--port", 0)))
        lines = list(itertools.takewhile(lambda line: line != "}\n", self.process.stdout))
        assert lines, self.process.stderr.read()
        self.shown = json.loads("".join(lines) + "}")
        self.base = self.shown.get("url", "http://localhost").removesuffix("/mcp")
        self.port = httpx.URL(self.base).port
        self.token = self.shown.get("token") or machine.env["MELRA_HTTP_TOKEN"]
        super().__init__(self.base, self.token, self.shown.get("socket"))

    def client(self, token):
        return HttpClient(self.base, token, self.shown.get("socket"))

    def stop(self):
        """It must go quietly."""
        self.process.terminate()
        stdout, stderr = self.process.communicate()
        assert (self.process.returncode, stdout) == (0, ""), stderr
        assert "Traceback" not in stderr, stderr
        return stderr


class StdioServer(Tools):
    def __init__(self, machine, *flags):
        self.process = machine.spawn("serve", *flags, program=MELRA, stdin=subprocess.PIPE)
        self._ids = itertools.count(1)
        self.greeting = self.rpc("initialize", HANDSHAKE)["result"]
        self.send(method="notifications/initialized")

    def write(self, line):
        self.process.stdin.buffer.write(line + b"\n")
        self.process.stdin.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def begin(self, tool, /, **arguments):
        """Gives the id of the call, without waiting for its answer."""
        params = {"name": tool, "arguments": arguments}
        self.send(id=(call_id := next(self._ids)), method="tools/call", params=params)
        return call_id

    def receive(self):
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return json.loads(line)

    def rpc(self, method, params):
        self.send(id=(call_id := next(self._ids)), method=method, params=params)
        reply = self.receive()
        assert reply["id"] == call_id
        return reply

    def stop(self):
        """Closes its stdin. Gives the replies that were still to come, and its stderr."""
        stdout, stderr = self.process.communicate()
        assert self.process.returncode == 0, stderr
        assert "Traceback" not in stderr, stderr
        return [json.loads(line) for line in stdout.splitlines()], stderr
