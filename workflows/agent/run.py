"""Talks to an agent in a worker, and kills that halfway: `python run.py [with_pydantic_ai]`.

This process has none of the agent's code. It plays the customer, and the person who approves.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import chdir
from importlib.util import find_spec
from pathlib import Path

import melra

HERE = Path(__file__).resolve().parent
RUN, KILL_AFTER = "chat", "refunded."
PATIENCE_SECONDS = 60


def start_worker(app: str, **variables: str) -> subprocess.Popen:
    argv = [sys.executable, "-m", "melra", "worker", "--app", HERE / f"{app}.py"]
    with open("worker.log", "a") as log:
        return subprocess.Popen(argv, env=os.environ | variables, stdout=log, stderr=log)


def give_up(*_: object) -> None:
    sys.exit(f"\nThe agent did not finish. Its workers said:\n{Path('worker.log').read_text()}")


def approve(engine: melra.Engine) -> None:
    while not (waits := [w for w in engine.get(RUN).waiting if w.reason == "awaiting_approval"]):
        time.sleep(0.02)
    print(f"  approved: {waits[0].node_id} with {waits[0].arguments}")
    engine.approve(waits[0].task_id)


def say(engine: melra.Engine, text: str | None) -> None:
    if text:
        print(f"> {text}")
    engine.send(RUN, "say" if text else "bye", text)


def talk(engine: melra.Engine, app: str) -> None:
    lines, line = iter(["Order 17 arrived broken.", "Thank you!"]), ""
    engine.enqueue(f"{app}:chat", run_id=RUN)
    say(engine, next(lines))
    first = worker = start_worker(app, STALL_AFTER=KILL_AFTER)
    try:
        for update in engine.follow(RUN):
            if update.topic == "token":
                if not line and update.attempt > 1:
                    print(f"  {update.node_id} begins again, as attempt {update.attempt}")
                print(update.value, end="", flush=True)
                line += update.value
                if worker is first and KILL_AFTER in line:
                    worker.kill()
                    worker.wait()
                    print(f"\n  kill -9 {worker.pid}, and a new worker")
                    worker, line = start_worker(app), ""
                continue
            if line:
                print()
                line = ""
            if update.topic == "answer":
                say(engine, next(lines, None))
            else:
                print(f"  tool: {update.value}")
                if update.value == "refund":
                    approve(engine)
    finally:
        worker.kill()
        worker.wait()


def main(app: str = "support") -> None:
    if app not in ("support", "with_pydantic_ai"):
        sys.exit("usage: python run.py [with_pydantic_ai]")
    if app == "with_pydantic_ai" and not find_spec("pydantic_ai"):
        sys.exit("this needs pydantic-ai: pip install pydantic-ai-slim")
    for name in [name for name in os.environ if name.startswith("MELRA_")]:
        del os.environ[name]  # They may name a real store.
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(PATIENCE_SECONDS)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["MELRA_HOME"] = str(Path("home").resolve())
        with melra.Engine() as engine:
            talk(engine, app)
            print(f"\nThe run is {engine.get(RUN).status}. The ledger:")
        for entry, count in sorted(Counter(Path("ledger.txt").read_text().splitlines()).items()):
            print(f"  {count} x {entry}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
