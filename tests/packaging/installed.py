"""MELRA as a user has it: in a virtual environment of its own, with the clone out of reach."""

import os
import subprocess
import sys
import venv

from tests.support.machine import Machine


def succeed(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(requirement, folder):
    """Returns the new environment's `bin`."""
    # It is much quicker with no pip of its own, and with nothing compiled in advance.
    venv.create(folder, symlinks=True)
    pip = [sys.executable, "-I", "-m", "pip", "--python", folder / "bin" / "python"]
    succeed(*pip, "install", "--no-compile", requirement, cwd=folder)
    return folder / "bin"


class Installed(Machine):
    """Its `melra` is the script in `programs`."""

    def __init__(self, root, programs, database=None):
        super().__init__(root, database)
        self.programs = programs
        del self.env["PYTHONPATH"]
        self.env["PATH"] = os.pathsep.join([str(programs), os.environ["PATH"]])

    def call(self, *args, program=None, **options):
        return super().call(*args, program=program or [self.programs / "melra"], **options)

    def spawn(self, *args, program=None, **options):
        return super().spawn(*args, program=[self.programs / "melra"], **options)

    def python(self, *args):
        done = self.call(*args, program=[self.programs / "python"])
        assert done.returncode == 0, done.stdout + done.stderr
        return done
