"""What the other tests stand on: forked processes, and the namespace with its caps."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support import contain
from tests.support.machine import is_alive

SELF_PORTRAIT = """\
import atexit, os, signal, sys, threading
class Last:
    def __del__(self, write=os.write): write(2, b"finalised")
last = Last()
streams = (sys.stdin, sys.stdout, sys.stderr)
print(__name__, __file__, sys.argv, sys.path, os.getcwd(), sorted(os.environ.items()), input())
print([(each.encoding, each.errors, each.line_buffering) for each in streams], os.umask(0))
print([signal.getsignal(number) for number in range(1, 32)], threading.active_count())
print(sorted(os.listdir("/dev/fd")))
atexit.register(print, "ended", file=sys.stderr)
sys.exit(7)
"""
# Each stays far below what the machine can bear, and then waits to be killed.
EXCESSES = {
    "processes": ("TASKS", "for _ in range(6): os.fork()"),
    "threads": ("TASKS", "for _ in range(60): threading.Thread(target=signal.pause).start()"),
    "memory": ("MIB", "os.fork(); os.fork(); held = b'x' * 20 * 2**20"),
}


@pytest.mark.parametrize("how", [["portrait.py"], ["-m", "portrait"]], ids=" ".join)
def test_a_forked_process_finds_itself_as_a_fresh_one_does(machine, monkeypatch, how):
    monkeypatch.delenv("MELRA_TESTS_FRESH", raising=False)
    (machine.work / "portrait.py").write_text(SELF_PORTRAIT)
    forked, fresh = (
        machine.call(*how, "é", program=[sys.executable, *flags], input="typed\n")
        for flags in ([], ["-B"])
    )
    assert (forked.returncode, forked.stderr) == (7, "ended\nfinalised")
    assert forked.stdout == fresh.stdout


def test_a_forked_process_is_waited_for_and_killed_like_any_other(machine):
    (machine.work / "stay.py").write_text("import signal; signal.pause()")
    process = machine.spawn("stay.py", program=[sys.executable])
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.01)
    assert (process.poll(), is_alive(process.pid)) == (None, True)
    os.killpg(process.pid, signal.SIGKILL)
    assert (process.wait(), is_alive(process.pid)) == (-signal.SIGKILL, False)


@pytest.fixture
def contained(machine):
    """Its pipes end only when all that it started has."""
    if not contain.unshare():
        pytest.skip("needs a PID namespace")
    program = [sys.executable, "-P", contain.__file__, sys.executable, "-S", "-c"]
    return lambda code: machine.spawn(f"import os, signal, threading\n{code}", program=program)


@pytest.mark.parametrize("excess", EXCESSES)
def test_all_is_killed_that_goes_over_a_cap(machine, contained, excess):
    cap, code = EXCESSES[excess]
    machine.env[f"MELRA_TESTS_MAX_{cap}"] = "50"
    process = contained(f"{code}\nsignal.pause()")
    assert f"(MELRA_TESTS_MAX_{cap})" in process.communicate()[1]
    assert process.returncode == 137


def test_a_command_sees_only_its_own_processes_and_leaves_none_behind(contained):
    process = contained(
        "print(sorted(filter(str.isdigit, os.listdir('/proc'))), flush=True)\n"
        "os._exit(5) if os.fork() else (os.setsid(), signal.pause())"
    )
    assert (process.communicate()[0], process.returncode) == ("['1', '2']\n", 5)


def test_ctrl_c_reaches_the_command_which_has_time_to_tidy_up(contained):
    process = contained(
        "try: print(flush=True); threading.Event().wait(100)\n"
        "except KeyboardInterrupt: print('tidied')"
    )
    process.stdout.readline()
    os.killpg(process.pid, signal.SIGINT)
    assert (process.stdout.read(), process.wait()) == ("tidied\n", 0)


def test_sigterm_ends_everything(contained):
    process = contained("print(flush=True); signal.pause()")
    process.stdout.readline()
    process.terminate()
    assert (process.stdout.read(), process.wait()) == ("", 137)
