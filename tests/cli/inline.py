"""The real entry point, called in this process. For tests in which a process is not the point."""

import io
import shlex
from subprocess import CompletedProcess

import pytest

from melra.cli import main
from tests.support.documents import command
from tests.support.machine import Machine

# A change that its timeout cuts short, which leaves it in doubt.
IN_DOUBT = command("python3", "-S", "-c", "import signal; signal.pause()", fields={"timeoutMs": 50})


class Inline(Machine):
    def call(self, *args, input=""):
        streams = {
            name: io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", write_through=True)
            for name, text in (("stdin", input), ("stdout", ""), ("stderr", ""))
        }
        with pytest.MonkeyPatch.context() as patch:
            for name, value in self.env.items():
                patch.setenv(name, value)
            for name, stream in streams.items():
                patch.setattr(f"sys.{name}", stream)
            patch.setattr("sys.argv", ["melra", *map(str, args)])
            with pytest.raises(SystemExit) as ended:
                main()
        out, err = (streams[name].buffer.getvalue().decode() for name in ("stdout", "stderr"))
        return CompletedProcess(args, ended.value.code, out, err)

    def follow(self, view, words, exit=0):
        """Executes the first of a view's `next` commands that contains `words`."""
        line = next(each["command"] for each in view["next"] if words in each["command"])
        program, *args = shlex.split(line.replace("ANSWER", "mine").replace("TEXT", "mine"))
        assert program == "melra"
        return self.melra(*args, exit=exit)

    def waiting(self, *nodes, exit=3):
        """A run that was driven, with nothing approved, until it had to wait."""
        return self.melra("workflow", "resume", self.plan(*nodes), exit=exit)

    @property
    def event_count(self):
        return self.sql("select count(*) from events")[0][0]
