"""The program behind every command under test: `command.py EFFECT EXIT_CODE [MOMENT ENGINE_PID]`.

It adds the effect to the ledger and creates `EFFECT.done`, unless it is to fail. Given a moment,
it kills its engine there. It is started thousands of times, so it imports next to nothing.
"""

import os
import sys
import time

DIES_BEFORE_LANDING = "with its command, before landing"
OUTLIVES_ITS_ENGINE = "alone, while its command runs on"
DIES_AFTER_LANDING = "with its command, after landing"
MOMENTS = (DIES_BEFORE_LANDING, OUTLIVES_ITS_ENGINE, DIES_AFTER_LANDING)

_SIGKILL = 9
_LONGEST_HOLD_SECONDS = 60


def main(effect, exit_code, moment=None, engine=None):
    if moment == DIES_BEFORE_LANDING:
        _kill(int(engine))
        return 1
    if moment == OUTLIVES_ITS_ENGINE:
        _kill(int(engine))
        _wait_for_release()
    if exit_code == "0":
        with open("../ledger", "ab", buffering=0) as ledger:
            ledger.write(f"landed\t{effect}\n".encode())
        open(f"{effect}.done", "w").close()
    if moment == DIES_AFTER_LANDING:
        _kill(int(engine))
    return int(exit_code)


def _kill(engine):
    # If it is no longer our parent it has died, and its pid may be somebody else's.
    if os.getppid() == engine:
        os.kill(engine, _SIGKILL)


def _wait_for_release():
    deadline = time.monotonic() + _LONGEST_HOLD_SECONDS
    while not os.path.exists("../release") and time.monotonic() < deadline:
        time.sleep(0.002)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
