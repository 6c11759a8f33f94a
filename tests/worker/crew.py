"""A machine with workers: as threads, or as processes where the process matters."""

import threading

from melra.api.worker import Worker
from melra.core.events import OwnerChanged
from melra.engine.runtime import Runtime
from melra.engine.settings import Settings
from tests.engine.harness import DONE, QuickMachine
from tests.support.documents import definition, info, node, typed
from tests.support.machine import until

# For `--app`. The ledger is the one that `effect` writes to.
# A worker in this process must lack this code, so no other test may declare these workflows' names.
APP = """\
import os, time
import melra

@melra.mutation(check=lambda name: melra.Applied(None))
def land(name: str) -> None:
    with open("ledger", "a") as ledger:
        print(name, file=ledger)
    while name == "held" and not os.path.exists("held.go"):
        time.sleep(0.005)

@melra.workflow
def worked_flow(first: str) -> None:
    land(first)
    land("last")

@melra.workflow
def worked_bug() -> None:
    melra.ask("Go on?", name="go")
    land("before-the-bug")
    raise KeyError("a bug")
"""


class Crew(QuickMachine):
    def __init__(self, root, database=None):
        super().__init__(root, database)
        (self.work / "app.py").write_text(APP)
        self.drives = []
        self.workers = []

    def worker(self, concurrency=8):
        runtime = Runtime(Settings.from_environment(self.env), long_lived=True)
        runtime.ensure_store()
        worker = Worker(runtime, concurrency, self.drives.append)
        thread = threading.Thread(target=worker.run, daemon=True)
        thread.start()
        self.workers.append((worker, thread, runtime))
        return runtime

    def worker_process(self, *flags):
        process = self.spawn("worker", *flags)
        assert "working on" in process.stderr.readline()
        return process

    def begin(self, *nodes, exit=0):
        """A run that has gone as far as it can without a timer or a person."""
        path = self.save(definition(*nodes))
        return self.melra("workflow", "run", path, "--no-wait", exit=exit)

    def asking(self, *nodes):
        """The id of a run that waits for `answer`, on which its nodes are to depend."""
        return self.begin(typed("go", "human_input", prompt="Go on?"), *nodes, exit=4)["id"]

    def answer(self, run_id):
        with self.engine() as engine:
            engine.answer(run_id, "go", "yes")

    def engine(self):
        return self.open_engine(workspace=self.work, policy=self.env["MELRA_POLICY"])

    def status(self, run_id):
        return self.sql("SELECT status FROM streams WHERE id = ?", run_id)[0][0]

    def reaches(self, run_id, status=DONE):
        until(lambda: self.status(run_id) == status, 30)

    def claims(self, run_id):
        return self.event_types(run_id).count(OwnerChanged.type)

    def let_workers_look(self):
        """Returns once they have finished a run that became due after everything else."""
        self.answer(run_id := self.asking(node("look", info(), "go")))
        self.reaches(run_id)

    def errors(self, run_id):
        return [each.error for each in self.drives if each.stream_id == run_id and each.error]

    def close(self):
        self.release(*self.ledger)
        for worker, thread, runtime in self.workers:
            worker.interruption.request()
            thread.join()
            runtime.close()
        super().close()
