"""The command in a process of its own, on a real pseudo-terminal."""

import os
import pty
import re
import select
import termios

from melra.cli.footer import ERASE
from tests.support import processes
from tests.support.machine import MELRA

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
# One drawing of live progress: it makes room, saves the cursor, and puts it back.
_FRAME = re.compile(re.escape(ERASE) + r"(?:\x1bD)+\x1b\[\d+A\x1b7\n(.*?)\x1b8", re.DOTALL)


class Terminal:
    def __init__(self, machine, args, columns, **streams):
        self._master, slave = pty.openpty()
        termios.tcsetwinsize(slave, (50, columns))
        self.process = processes.start(
            [*MELRA, *args],
            env={"TERM": "xterm", **machine.env},
            cwd=machine.work,
            **{"stdin": slave, "stdout": slave, "stderr": slave, **streams},
            start_new_session=True,
        )
        os.close(slave)
        self.raw = b""
        self._seen = 0

    @property
    def text(self):
        """What stays on the screen, and so none of the live progress."""
        return self.marked.partition("\x1bD")[0].replace("<progress>", "").replace(ERASE, "")

    @property
    def marked(self):
        return _FRAME.sub("<progress>", self._plain)

    @property
    def frames(self):
        return _FRAME.findall(self._plain)

    @property
    def _plain(self):
        return re.sub("\r+\n", "\n", _COLOURS.sub("", self.raw.decode(errors="replace")))

    def expect_frame(self, *words):
        """Reads up to a new drawing of live progress that has all of `words`."""
        seen = len(self.frames)
        while not (found := [f for f in self.frames[seen:] if all(each in f for each in words)]):
            assert self._read(), f"it ended without {words}:\n{self.frames[-1:]}\n{self.text}"
        return found[0]

    def expect(self, words):
        """Reads up to the next `words`, and returns what came before them."""
        while (at := self.text.find(words, self._seen)) < 0:
            assert self._read(), f"it ended without {words!r}:\n{self.text}"
        before, self._seen = self.text[self._seen : at], at + len(words)
        return before

    def type(self, keys):
        os.write(self._master, keys.encode())

    def answer(self, prompt, line):
        before = self.expect(prompt)
        self.type(f"{line}\n")
        return before

    def finish(self, exit=0):
        """All that was shown."""
        while self._read():
            pass
        assert self.process.wait() == exit, self.text
        assert "Traceback" not in self.text.replace("│ Traceback", "")  # which is a step's
        return self.text

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._master)

    def _read(self):
        assert select.select([self._master], [], [], 60)[0], f"it hangs after:\n{self.text}"
        try:
            chunk = os.read(self._master, 65536)
        except OSError:  # how Linux says that the other end has closed
            return False
        self.raw += chunk
        return bool(chunk)
