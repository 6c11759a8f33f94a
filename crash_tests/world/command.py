"""The program behind every command under test: `command.py EFFECT EXIT_CODE [MOMENT]`.

It adds the effect to the ledger and creates `EFFECT.done`, unless it is to fail. Given a moment,
it kills its engine there. It is started thousands of times, so it imports next to nothing.
"""

import os
import select
import sys
import time

DIES_BEFORE_LANDING = "with its command, before landing"
OUTLIVES_ITS_ENGINE = "alone, while its command runs on"
DIES_AFTER_LANDING = "with its command, after landing"
ENDS_AS_ITS_ENGINE_DIES = "alone, as its command ends"
WITH_ITS_SUPERVISOR = (DIES_BEFORE_LANDING, DIES_AFTER_LANDING)
MOMENTS = (*WITH_ITS_SUPERVISOR, OUTLIVES_ITS_ENGINE, ENDS_AS_ITS_ENGINE_DIES)

TRIGGER = "../trigger"  # a named pipe; the engine kills itself when it reads from it
_LONGEST_HOLD_SECONDS = 60


def main(effect, exit_code, moment=None):
    if moment == DIES_BEFORE_LANDING:
        _kill_engine()
        return 1
    if moment == OUTLIVES_ITS_ENGINE:
        _kill_engine()
        _wait_for_release()
    if exit_code == "0":
        with open("../ledger", "ab", buffering=0) as ledger:
            ledger.write(f"landed\t{effect}\n".encode())
        open(f"{effect}.done", "w").close()
    if moment in (DIES_AFTER_LANDING, ENDS_AS_ITS_ENGINE_DIES):
        _kill_engine()
    return int(exit_code)


def _kill_engine():
    """No signal gets out of a sandbox."""
    try:
        trigger = os.open(TRIGGER, os.O_WRONLY | os.O_NONBLOCK)
        os.write(trigger, b"!")
    except OSError:
        return  # It has died already.
    death = select.poll()
    death.register(trigger, select.POLLERR)
    death.poll()


def _wait_for_release():
    deadline = time.monotonic() + _LONGEST_HOLD_SECONDS
    while not os.path.exists("../release") and time.monotonic() < deadline:
        time.sleep(0.002)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
