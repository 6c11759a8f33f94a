"""A desktop of its own: a virtual X server, a window manager, and a bus for accessibility."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from functools import cache

PACKAGES = "xvfb openbox dbus at-spi2-core python3-gi gir1.2-gtk-3.0 fonts-dejavu-core"
# Each of these would lead a program back to the real desktop.
OF_THE_REAL_DESKTOP = ("WAYLAND_DISPLAY", "XDG_SESSION_TYPE", "AT_SPI_BUS_ADDRESS", "XAUTHORITY")
# GTK's bindings come with the system's Python, and not with a virtual environment.
_SYSTEM_PYTHON = "/usr/bin/python3"
_TIDYING_SECONDS = 5


@cache
def what_is_missing() -> str | None:
    has_gtk = "import gi; gi.require_version('Gtk', '3.0')"
    programs = ("Xvfb", "openbox", "dbus-daemon", _SYSTEM_PYTHON)
    if all(map(shutil.which, programs)):
        tried = subprocess.run([_SYSTEM_PYTHON, "-c", has_gtk], capture_output=True)
        if tried.returncode == 0:
            return None
    return f"needs a virtual desktop; install one, as with: apt-get install {PACKAGES}"


class Desktop(ExitStack):
    """`variables` lead a program to it. Closing it ends all that was started on it."""

    def __init__(self, width: int = 800, height: int = 600) -> None:
        super().__init__()
        folder = self.enter_context(tempfile.TemporaryDirectory(prefix="melra-desktop-"))
        self.variables = {"XDG_RUNTIME_DIR": folder}
        self._bare = {
            "PATH": os.environ["PATH"],
            "HOME": folder,
            "LANG": "C.UTF-8",
            "GSETTINGS_BACKEND": "memory",
            "GIO_USE_VFS": "local",
        }
        try:
            screen = f"{width}x{height}x24"
            options = ("-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", screen)
            self.server, number = self._start("Xvfb", *options)
            self.variables["DISPLAY"] = f":{number}"
            address = f"--address=unix:path={folder}/bus"
            _, bus = self._start("dbus-daemon", "--session", address, "--print-address")
            self.variables["DBUS_SESSION_BUS_ADDRESS"] = bus
            self.manager, _ = self._start("openbox", "--sm-disable", "--startup", "echo ready")
        except BaseException:
            self.close()
            raise

    def open(self, script: object, *args: object, **variables: str) -> subprocess.Popen[str]:
        """Starts a GTK application, which must print a line once it is showing."""
        return self._start(_SYSTEM_PYTHON, str(script), *map(str, args), **variables)[0]

    def _start(self, *argv: str, **variables: str) -> tuple[subprocess.Popen[str], str]:
        process = subprocess.Popen(
            argv,
            env=self._bare | self.variables | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            encoding="utf-8",
            process_group=0,
        )
        self.enter_context(process)
        self.callback(_stop, process)
        if not (line := process.stdout.readline()):
            raise RuntimeError(f"{' '.join(argv)} ended before it was ready")
        return process, line.strip()


def _stop(process: subprocess.Popen[str]) -> None:
    """Its whole group, since the bus starts services. Only Xvfb has anything to tidy."""
    if process.args[0] == "Xvfb":
        process.terminate()
        # Now and then it does not heed that.
        with suppress(subprocess.TimeoutExpired):
            process.wait(_TIDYING_SECONDS)
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
