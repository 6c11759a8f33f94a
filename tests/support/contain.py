"""`python contain.py COMMAND...` runs it in a PID namespace, with caps on all that it starts.

There it can signal only its own processes, and leaves none behind. The namespace's first process
keeps the caps, by ending, which ends all the rest. Resource limits could not: root is exempt from
the one on processes, and those on memory count one process at a time.

With `--in-memory` before the command, its TMPDIR is a tmpfs, on which a sync costs nothing.
"""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from tempfile import TemporaryDirectory

PAGE_BYTES, MIB = os.sysconf("SC_PAGE_SIZE"), 2**20
# A task is a process or a thread.
MAX_TASKS = int(os.environ.get("MELRA_TESTS_MAX_TASKS") or 1024 * (1 + os.cpu_count()))
MAX_MIB = int(
    os.environ.get("MELRA_TESTS_MAX_MIB") or os.sysconf("SC_PHYS_PAGES") * PAGE_BYTES // MIB // 2
)
LOOK_SECONDS = 0.2
EXIT_OVER_A_CAP = 137
MOUNT_TMPDIR = f'mount -t tmpfs -o size={MAX_MIB}m tmpfs "$0" && TMPDIR="$0" exec "$@"'


def unshare():
    """The words that start a command in a new namespace, or None if none can be made here."""
    words = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if os.geteuid() != 0:
        words += ["--user", "--map-current-user", "--keep-caps"]
    if shutil.which("unshare"):
        trial = subprocess.run([*words, "true"], capture_output=True)
        return words if trial.returncode == 0 else None
    return None


def enter(command):
    in_memory = command[0] == "--in-memory" and command.pop(0)
    if not (words := unshare()):
        print("No PID namespace can be made here, so there are no caps.", file=sys.stderr)
        os.execvp(command[0], command)
    leave_ctrl_c_to_the_command()
    with TemporaryDirectory(prefix="") as folder:
        if in_memory:
            words += ["sh", "-c", MOUNT_TMPDIR, folder]
        # An ordinary user had these powers only to mount, and bubblewrap refuses one who has them.
        words += ["setpriv", "--inh-caps=-all", "--ambient-caps=-all"]
        namespace = subprocess.Popen([*words, sys.executable, __file__, "--inside", *command])
        # unshare would ignore SIGTERM.
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, lambda *_: namespace.kill())
        return as_a_shell_would(namespace.wait())


def supervise(command):
    leave_ctrl_c_to_the_command()
    # Except for root, the kernel stops a burst of forks between two looks.
    with suppress(ValueError):  # it is lower already
        resource.setrlimit(resource.RLIMIT_NPROC, (2 * MAX_TASKS, 2 * MAX_TASKS))
    child = subprocess.Popen(command)
    # Root can make sure of its turn instead, however many others want one.
    with suppress(PermissionError):
        os.setpriority(os.PRIO_PROCESS, 0, -20)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    next_look = 0
    while True:
        # Orphans are ours to reap.
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child.pid:
                return as_a_shell_would(os.waitstatus_to_exitcode(ended[1]))
        if time.monotonic() >= next_look:
            if excess := over_a_cap():
                print(f"\nKilled for having more than {excess}.", file=sys.stderr)
                return EXIT_OVER_A_CAP
            next_look = time.monotonic() + LOOK_SECONDS
        signal.sigtimedwait([signal.SIGCHLD], LOOK_SECONDS)


def over_a_cap():
    tasks = pages = 0
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError), open(f"/proc/{pid}/statm", "rb", buffering=0) as sizes:
            tasks += os.stat(f"/proc/{pid}/task").st_nlink - 2
            _, resident, of_files, *_ = sizes.read(200).split()
            pages += int(resident) - int(of_files)
        if tasks > MAX_TASKS:
            return f"{MAX_TASKS} processes and threads (MELRA_TESTS_MAX_TASKS)"
        if pages * PAGE_BYTES > MAX_MIB * MIB:
            return f"{MAX_MIB} MiB of memory (MELRA_TESTS_MAX_MIB)"
    return None


def leave_ctrl_c_to_the_command():
    """The terminal sends it one too. It would inherit SIG_IGN, but does not inherit a handler."""
    signal.signal(signal.SIGINT, lambda *_: None)


def as_a_shell_would(code):
    return 128 - code if code < 0 else code


if __name__ == "__main__":
    is_inside = sys.argv[1] == "--inside" and os.getpid() == 1
    sys.exit(supervise(sys.argv[2:]) if is_inside else enter(sys.argv[1:]))
