from textwrap import dedent

import pytest

from tests.engine.harness import QuickMachine
from tests.http.conftest import other, provider  # noqa: F401


class StepsMachine(QuickMachine):
    def file(self, steps, head=""):
        path = self.root / "flow.yaml"
        path.write_text(f"name: flow\n{dedent(head)}\nsteps:\n{dedent(steps)}")
        return path

    def steps(self, steps, *flags, head="", exit=0):
        path = self.file(steps, head)
        return self.melra("workflow", "run", path, "--id", "r", "--yes", *flags, exit=exit)

    def retry(self, *flags, exit=0):
        return self.melra("workflow", "retry", "r", "--yes", *flags, exit=exit)

    def plan_steps(self, steps, head=""):
        return self.melra("workflow", "plan", self.file(steps, head), "--id", "r")["id"]


@pytest.fixture
def machine(tmp_path, database):
    made = StepsMachine(tmp_path, database)
    yield made
    made.close()
