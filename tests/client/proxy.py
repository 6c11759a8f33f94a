"""An endpoint in front of a real server, which can be made to misbehave.

It uses no SDK, speaks only the handshake era, and gives results as text alone.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.server import HANDSHAKE


class ToolError(Exception):
    """Becomes the tool's error."""


class Raw(Exception):
    """Becomes the whole HTTP reply. With no status, the connection is dropped."""

    def __init__(self, status=None, body=b"", **headers):
        self.status, self.body, self.headers = status, body, headers


class Proxy:
    def __init__(self, server):
        self.server = server
        self.lie = lambda proxy, tool, arguments: None  # None tells the truth
        self.hidden_tools = ()
        self.requests, self.calls, self.tasks = [], [], {}
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.proxy = self
        self.base = f"http://127.0.0.1:{self._http.server_port}"
        self.url = f"{self.base}/mcp"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._http.shutdown()
        self._http.server_close()

    def truth(self, tool, arguments):
        result = self.server.result(tool, **arguments)
        if result.get("isError"):
            raise ToolError(result["content"][0]["text"])
        if tool == "melra_plan":
            task = result["structuredContent"]
            self.tasks[task["id"]] = task | {"asked": arguments}
        return json.loads(result["content"][0]["text"])

    def answer(self, method, params):
        if method == "initialize":
            return {"result": self.server.rpc(method, HANDSHAKE)["result"]}
        if method == "tools/list":
            tools = self.server.rpc(method, {})["result"]["tools"]
            return {"result": {"tools": [t for t in tools if t["name"] not in self.hidden_tools]}}
        if method != "tools/call":
            return {"error": {"code": -32601, "message": "Method not found"}}
        tool, arguments = params["name"], params.get("arguments", {})
        self.calls.append(tool)
        try:
            told = self.lie(self, tool, arguments)
            text = json.dumps(self.truth(tool, arguments) if told is None else told)
        except ToolError as error:
            return {"result": {"content": [{"type": "text", "text": str(error)}], "isError": True}}
        return {"result": {"content": [{"type": "text", "text": text}]}}


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        proxy = self.server.proxy
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        proxy.requests.append((self.path, self.headers["authorization"]))
        try:
            if not self.path.endswith("/mcp"):
                raise Raw(404)
            if "id" not in message:
                raise Raw(202)
            answer = proxy.answer(message["method"], message.get("params", {}))
            self._reply(200, json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}).encode())
        except Raw as raw:
            if raw.status:
                self._reply(raw.status, raw.body, **raw.headers)

    def _reply(self, status, body, **headers):
        self.send_response(status)
        usual = {"content-type": "application/json", "content-length": len(body)}
        for name, value in (usual | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
