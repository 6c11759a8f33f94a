"""A pipeline to be killed: `pipeline_script.py WORKFLOW [POINT [SIGNAL]]`.

The file `ledger` is the provider. At POINT, such as `after:pay-1`, the process signals itself.
For `long`, POINT is `STEP+LINES`: that many lines of anyone's Python after that step is called.
"""

import os
import signal
import sys
import threading
from pathlib import Path

import melra

LEDGER = Path("ledger")
WORKFLOW, POINT, SIGNAL = [*sys.argv[1:], *["", "SIGKILL"][len(sys.argv) - 2 :]]


def reach(point):
    if point == POINT:
        signal.pthread_kill(threading.main_thread().ident, signal.Signals[SIGNAL])


def land(effect):
    reach(f"before:{effect}")
    with LEDGER.open("a") as ledger:
        ledger.write(effect + "\n")
    reach(f"after:{effect}")
    return effect


def find(effect):
    reach(f"checking:{effect}")
    landed = LEDGER.exists() and effect in LEDGER.read_text().split()
    return melra.Applied(effect) if landed else melra.NotApplied()


@melra.mutation(check=lambda paid: find(f"undo-{paid}"))
def refund(paid):
    return land(f"undo-{paid}")


@melra.mutation(check=lambda number: find(f"pay-{number}"), undo=refund)
def pay(number):
    return land(f"pay-{number}")


@melra.mutation(undo=lambda sent: land(f"undo-{sent}"))
def send(number):
    return land(f"send-{number}")


@melra.workflow
def checked():
    try:
        pay(0)
        reach("body")
        return [pay(1), pay(2)]
    finally:
        send(9)


@melra.workflow
def unchecked():
    return [send(number) for number in range(3)]


@melra.workflow
def mapped():
    return pay.map(range(6), concurrency=3)


@melra.workflow
def failing():
    send(0), pay(1), send(2)
    raise melra.Fail("on purpose")


@melra.workflow
def long():
    step, _, lines = POINT.partition("+")
    for number in range(20):
        if str(number) == step:
            kill_after_lines(int(lines))
        pay(number)
    if POINT:
        os.kill(os.getpid(), signal.SIGKILL)


def kill_after_lines(left):
    def trace(frame, event, argument):
        nonlocal left
        if (left := left - 1) <= 0:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace

    sys.settrace(trace)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with melra.Engine() as engine:
        try:
            print(engine.run(globals()[WORKFLOW], run_id="the-run").status)
        except (melra.RunFailed, melra.RecoveryRequired) as stopped:
            print(stopped.run.status)
        except KeyboardInterrupt:
            print("interrupted")
