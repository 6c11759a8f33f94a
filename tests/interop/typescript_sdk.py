"""The official TypeScript SDK, in a Node process that runs typescript/bridge.js."""

import itertools
import json
import shutil
import subprocess
import threading
from concurrent.futures import Future
from contextlib import closing
from pathlib import Path

import pytest

from melra.disk import FileLock
from tests.interop.sdk import NoAnswer, Sdk, consent, stdio_parameters

FOLDER = Path(__file__).parent / "typescript"
NPM_INSTALL = ("npm", "install", "--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts")


def install():
    """Once for each package.json, however many test processes ask."""
    if not (shutil.which("node") and shutil.which("npm")):
        pytest.skip("needs node and npm; install them, as with: apt-get install nodejs npm")
    stamp, wanted = FOLDER / "node_modules" / ".installed", (FOLDER / "package.json").read_text()
    with closing(FileLock.acquire(FOLDER / "package.json", wait_seconds=float("inf"))):
        if not stamp.exists() or stamp.read_text() != wanted:
            done = subprocess.run(NPM_INSTALL, cwd=FOLDER, capture_output=True, text=True)
            assert done.returncode == 0, f"`npm install` failed in {FOLDER}:\n{done.stderr}"
            stamp.write_text(wanted)


class TypeScriptSdk(Sdk):
    app = "typescript-app"

    def __init__(self, machine):
        install()
        self._machine, self._ids, self._futures = machine, itertools.count(), {}
        self._node = machine.spawn(FOLDER / "bridge.js", program=["node"], stdin=subprocess.PIPE)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def spawn(self):
        self._send("stdio", **stdio_parameters(self._machine)).result()

    def connect(self, server):
        self._send("http", url=server.shown["url"], token=server.token).result()

    def sign_in(self, server):
        url = server.shown["url"]
        back = consent(server, self._send("beginSignIn", url=url).result())
        self._send("finishSignIn", url=url, code=back.params["code"]).result()

    def instructions(self):
        return self._send("instructions").result()

    def tools(self):
        return self._send("tools").result()

    def begin(self, tool, /, **arguments):
        return self._send("call", name=tool, arguments=arguments)

    def abandon(self, call):
        self._send("abort", id=call.id).result()

    def close(self):
        self._node.stdin.close()
        self._reader.join()
        assert self._node.wait() == 0

    def _send(self, command, /, **parameters):
        future = Future()
        future.id = next(self._ids)
        self._futures[future.id] = future
        message = {"id": future.id, "command": command, "parameters": parameters}
        print(json.dumps(message), file=self._node.stdin, flush=True)
        return future

    def _read(self):
        for reply in map(json.loads, self._node.stdout):
            future = self._futures.pop(reply["id"])
            if "error" in reply:
                future.set_exception(NoAnswer(reply["error"]))
            else:
                future.set_result(reply.get("value"))
        for future in self._futures.values():
            future.set_exception(RuntimeError(f"the bridge ended: {self._node.stderr.read()}"))
