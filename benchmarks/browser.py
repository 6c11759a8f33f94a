"""Settling beside a fixed wait of 300 ms: sooner on a static page, and right on a slow one.

Each trial loads a page, clicks its button and reads its text, through the adapter. On the static
page the click writes the answer at once. On the slow one it asks a server that takes 400 to 850
ms, and then draws the answer in three steps. The fixed wait is the same click with settling off,
a sleep in its place, and the same reading.
"""

import asyncio
import sys
import threading
import time
from contextlib import closing, nullcontext, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from statistics import median
from unittest.mock import patch
from uuid import uuid4

from benchmarks.bench import run_tool
from benchmarks.report import at_least, at_most, print_limits, print_table, spread
from melra.effects.attempt import Attempt
from melra.effects.browser.adapter import BrowserAdapter
from melra.effects.browser.model import BrowserOperation, PageTarget
from melra.effects.http.credentials import Broker
from melra.policy.model import Policy
from melra.workspace import Workspace

FIXED_MS, LEAST_DELAY_MS, MOST_DELAY_MS = 300, 400, 850
SETTLING, FIXED = "Settling", f"A fixed {FIXED_MS} ms"
ANSWER = "Order placed"
PAGE = f"""<!doctype html><link rel=icon href="data:,"><button>Order</button><p id=out></p><script>
const delay = new URLSearchParams(location.search).get("delay");
document.querySelector("button").onclick = async () => {{
  if (delay) {{
    await (await fetch("/answer/" + delay)).text();
    for (const step of ["Reading", "Checking"]) {{
      out.textContent = step;
      await new Promise((go) => setTimeout(go, 60));
    }}
  }}
  out.textContent = "{ANSWER}";
}};
</script>"""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path.startswith("/answer/"):
            time.sleep(int(self.path.rpartition("/")[2]) / 1000)
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(PAGE.encode())

    def handle(self):
        with suppress(ConnectionError):  # the fixed wait has not stayed for its answer
            super().handle()

    def log_message(self, *args):
        pass


async def fixed_wait(*_):
    await asyncio.sleep(FIXED_MS / 1000)
    return True


def trial(perform, way, url):
    """How long the click took in ms, and whether its result had the answer."""
    perform(action="navigate", url=url)
    with (
        patch("melra.effects.browser.actions.settle", fixed_wait) if way == FIXED else nullcontext()
    ):
        began = time.perf_counter()
        result = perform(action="click", target=PageTarget(role="button"))
        return 1000 * (time.perf_counter() - began), ANSWER in result["text"]


def measure(folder, address, rounds):
    workspace = Workspace(folder, folder / "home", max_file_bytes=0)
    broker = Broker(Policy(allowed_domains=("127.0.0.1",)), folder)
    samples = {(page, way): [] for page in ("Static", "Slow") for way in (SETTLING, FIXED)}
    with closing(BrowserAdapter(lambda: broker, long_lived=True)) as adapter:
        if refusal := adapter.refusal(BrowserOperation(kind="browser", action="tabs")):
            sys.exit(refusal.message)

        def perform(**fields):
            operation = BrowserOperation(kind="browser", **fields)
            return adapter.perform(operation, workspace, Attempt(str(uuid4())))

        trial(perform, SETTLING, address)  # starts the browser
        for number in range(rounds):
            delay = LEAST_DELAY_MS + (MOST_DELAY_MS - LEAST_DELAY_MS) * number // max(1, rounds - 1)
            for (page, way), taken in samples.items():
                query = f"?delay={delay}" if page == "Slow" else ""
                taken.append(trial(perform, way, f"{address}/{query}"))
    return samples


def report(bench):
    rounds = bench.rounds
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, bench.folder() as folder:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        samples = measure(folder, f"http://127.0.0.1:{server.server_port}", rounds)
        server.shutdown()
    times = {case: [ms for ms, _ in taken] for case, taken in samples.items()}
    right = {case: sum(is_right for _, is_right in taken) for case, taken in samples.items()}
    rows = [[*case, spread(times[case]), f"{right[case]} of {rounds}"] for case in samples]
    print_table(
        f"A click and its result, median of {rounds}", ["Page", "Wait", "ms", "Right"], rows
    )
    share = median(times["Static", SETTLING]) / median(times["Static", FIXED])
    return print_limits(
        [
            at_most("On the static page, settling's time over the fixed wait's", share, 0.99),
            at_least("On the static page, times right", right["Static", SETTLING], rounds),
            at_least("On the slow page, times right", right["Slow", SETTLING], rounds),
        ]
    )


if __name__ == "__main__":
    run_tool(__doc__, report, rounds=10)
