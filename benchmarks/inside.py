"""All that the measurements of speed know of MELRA's internals."""

import time

from melra.api.embedded.embedding import Embedding
from melra.api.worker import Worker
from melra.engine.options import Options
from melra.engine.runtime import Runtime
from melra.engine.settings import Settings
from melra.loops import in_thread

PLANNING = "Planning a definition"
# Each function is named where its callers look it up.
STAGES = {
    "SQLite: commits": ["melra.log.sqlite.store.SqliteStore.commit"],
    "SQLite: other statements": [
        "melra.log.sqlite.reads.Reads.run",
        "melra.log.sqlite.writes.Queries._run_many",
    ],
    "The core's rules": ["melra.engine.proposals.step"],
    "Encoding, sealing and hashing": [
        "melra.log.codec.encode_events",
        "melra.log.codec.encode_rows",
    ],
    "Deriving rows": ["melra.log.stream.project"],
    "Policy and baseline": ["melra.engine.task.admit"],
    "Evidence and redaction": ["melra.engine.outcomes.verify_result"],
    PLANNING: ["melra.api.planning.plan_given"],
}


def leave_for_workers(home, url, workflow, runs):
    """Gives the runs' ids. `Engine.start` would drive them itself, so this only plans them."""
    planner, ids = Embedding(home, home.parent, None, url), [f"run-{n}" for n in range(runs)]
    with planner.runtime as runtime:
        for index, run_id in enumerate(ids):
            plan = planner.planning(workflow, (index,), {}, run_id)
            runtime.wait_for(lambda _, plan=plan: plan(unattended=True), Options())
    return ids


def idle_percent(home, seconds):
    """In this process, whose clock for CPU time is exact on every system."""
    with Runtime(Settings(home, home.parent)) as runtime:
        worker = Worker(runtime, 8, print)
        ended = in_thread(worker.run)
        time.sleep(1)
        began = time.process_time()
        time.sleep(seconds)
        used = time.process_time() - began
        worker.interruption.request()
        ended.result()
    return 100 * used / seconds
