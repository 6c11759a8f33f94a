"""`python -m tests.format.freeze` makes the frozen store and the layout of a new format.

It never replaces those of a format that has them: users hold stores just like that one.
"""

import json
import re
import shutil
import signal
import subprocess
import sys
import tarfile
from unittest.mock import patch

from melra.api import tasks
from melra.engine.options import Options
from melra.engine.runtime import Runtime
from melra.engine.settings import Settings
from melra.log.sqlite.schema import FORMAT_VERSION
from tests.engine.harness import missing_file, witnessed
from tests.format.frozen import HERE, SCHEMA, archive_of, machine_in_place, shown
from tests.format.layout import layout
from tests.support import postgres
from tests.support.documents import (
    definition,
    effect,
    exists,
    file,
    node,
    request,
    typed,
    undo,
    write,
)
from tests.support.machine import MELRA, last_task

POLICY = {"sandbox": "off", "memoryRetention": {"maxAgeDays": 0}}
ONE_USE = {"id": "once", "capability": "file.write", "effects": ["mutate"], "maxOperations": 1}
WAS_READ = {"type": "result_equals", "path": "content", "value": "hello"}
REMEMBER = {"kind": "memory", "action": "put", "key": "colour", "value": "The logo is teal"}
JUDGED = file("stat", "a.txt", {"type": "semantic", "question": "Is it there?"})

DEFINITIONS = {
    "finished": definition(
        node("write", write("a.txt", "${{ inputs.text }}")),
        node("read", file("read", "a.txt"), "write"),
        typed(
            "if", "condition", sourceNodeId="read", predicate=WAS_READ, whenTrue=[effect("f.if")]
        ),
        typed("fork", "parallel", "if", branches=[[effect("f.left")], [effect("f.right")]]),
        typed("loop", "bounded_loop", "fork", body=[effect("f.${{ index }}")], maxIterations=2),
        typed("each", "for_each", "loop", items="['x', 'y']", body=[effect("f.${{ item }}")]),
        typed("nap", "sleep", "each", durationMs=1),
        node("remember", request(REMEMBER), "nap"),
        {**node("never", effect("f.never"), "remember"), "when": "`false`"},
        typed("saved", "checkpoint", "remember"),
        inputs={"text": {"default": "hello"}},
        outputs={"text": "nodes.read.result.content"},
    ),
    "waiting": definition(
        node("first", write("w.txt")),
        typed("saved", "checkpoint", "first"),
        typed("gate", "approval", "saved", forNodeId="approved"),
        node("approved", effect("w.approved"), "gate"),
        node("unapproved", effect("w.unapproved"), "saved"),
        typed("ask", "human_input", "saved", prompt="Which?", choices=["this", "that"]),
        node("answered", effect("w.${{ nodes.ask.result.value }}")),
        typed(
            "handed", "delegation", assignee="ops", goal="Do it", requiredEvidence=[exists("a.txt")]
        ),
    ),
    "parked": definition(node("a", effect("p.a")), node("b", effect("p.b"), "a")),
    "interrupted": definition(
        node("a", effect("i.a", hold=True, **witnessed("i.a"))), node("b", effect("i.b"), "a")
    ),
    "compensated": definition(
        node("a", effect("c.a")), undo("a", effect("c.undo")), node("b", missing_file(), "a")
    ),
    "failed": definition(node("a", effect("r.a")), node("b", missing_file(), "a")),
    "recovered": definition(
        node("a", effect("v.a", hold=True, **witnessed("v.a"))),
        node("b", effect("v.b"), "a"),
        typed("ask", "human_input", "b", prompt="Go on?"),
        node("c", request({"kind": "file", "action": "read", "path": "late"}), "ask"),
    ),
    "troubled": definition(
        {**typed("ask", "human_input", prompt="?", timeoutMs=1), "onFailure": "continue"},
        node("a", effect("u.a", evidence=[exists("proof")])),
    ),
    "blocked": definition(
        node("a", effect("k.a", hold=True, **witnessed("k.a"))),
        node("b", effect("k.${{ nodes.a.result.stdout }}")),
    ),
    "abandoned": definition(node("a", effect("y.a"))),
    "judged": definition(node("a", JUDGED)),
    "paused": definition(node("a", effect("h.a"))),
    "cancelled": definition(node("a", effect("x.a"))),
    "pruned": definition(node("a", effect("gone.a"))),
}

IN_PYTHON = """
import app, melra, pytest
from tests.support.machine import until

with melra.Engine() as engine:
    def parked(workflow, *args, run_id):
        with pytest.raises(melra.RecoveryRequired) as raised:
            engine.run(workflow, *args, run_id=run_id)
        return raised.value.run.waiting[0].task_id

    engine.resolve(parked(app.gather, "py-async", run_id="py-async"), melra.Applied([7]))
    engine.answer("py-async", "more", "yes")
    assert engine.resume("py-async").status == "awaiting_input"
    engine.answer("py-async", "more#2", app.Point(3))

    engine.resolve(parked(app.late, run_id="py-late"), melra.Applied())
    app.RELEASED.set()
    until(lambda: engine.events("py-late")[-1]["type"] == "task.conflicted")
    engine.resume("py-late")
"""


def make_defined_runs(machine):
    def run(name, *flags, exit=0):
        return machine.melra("workflow", "run", f"{name}.json", "--id", name, *flags, exit=exit)

    def plan(name):
        return machine.melra("workflow", "plan", f"{name}.json", "--id", name)["id"]

    for name, document in DEFINITIONS.items():
        (machine.work / f"{name}.json").write_text(json.dumps({**document, "name": name}))
    run("pruned", "--yes")
    machine.melra("log", "prune", "--older-than", "0s")
    run("finished", "--yes")
    run("compensated", "--yes", exit=2)
    run("failed", "--yes", exit=2)
    machine.melra("judge", last_task(run("judged", exit=4), "a"), "--verdict", "yes")
    machine.melra("workflow", "pause", plan("paused"))
    machine.melra("workflow", "cancel", plan("cancelled"))
    machine.melra("approve", last_task(run("waiting", exit=3), "first"))
    machine.melra("approve", last_task(run("waiting", exit=3), "gate"), "--reason", "Looks right")
    machine.die_resuming("spawn", plan("parked"))
    machine.resume("parked", exit=2)
    machine.kill_during(plan("interrupted"), "i.a")
    machine.melra("workflow", "suspend", plan("abandoned"))
    machine.melra("workflow", "abandon", "abandoned", "--reason", "No longer wanted")
    make_a_troubled_history(machine, plan("recovered"))
    machine.kill_during(plan("blocked"), "k.a")
    machine.resume("blocked", exit=2)
    run("troubled", exit=3)
    with patch.dict(machine.env, MELRA_POLICY=machine.save({**POLICY, "version": "2"})):
        run("troubled", "--yes", exit=2)
    (machine.work / "proof").touch()
    machine.melra("workflow", "retry", "troubled", exit=2)


def make_a_troubled_history(machine, run_id):
    machine.kill_during(run_id, "v.a")
    machine.die_resuming("spawn", run_id)
    machine.resume(run_id, exit=2)
    doubted = last_task(machine.resume(run_id, exit=2), "b")
    machine.melra("workflow", "pause", run_id)
    machine.melra("resolve", doubted, "--as", "not-applied")
    machine.resume(run_id, "--input", "ask=yes", exit=2)
    (machine.work / "late").touch()
    machine.melra("workflow", "retry", run_id)


def make_python_runs(machine):
    def run(workflow, name, *flags):
        argv = ["workflow", "run", f"app.py:{workflow}", "--id", name, "--set", f"name={name}"]
        return machine.call(*argv, *flags, program=MELRA).returncode

    shutil.copy(HERE / "app.py", machine.work)
    assert run("sell", "py-finished", "--yes", "--input", "wrap=yes") == 0
    assert run("sell", "py-waiting") == 3
    machine.melra("approve", last_task(machine.inspect("py-waiting"), "melra.effect#1"))
    assert run("sell", "py-waiting") == 3
    machine.melra("approve", last_task(machine.inspect("py-waiting"), "ship@first"))
    assert run("bill", "py-compensated", "--set", "fails=true") == 2
    for name, step in (("py-parked", "notify"), ("py-interrupted", "charge")):
        (machine.work / f"{name}.{step}.die").touch()
        assert run("bill", name) == -signal.SIGKILL
    assert run("bill", "py-parked") == 2
    machine.melra("workflow", "rehost", "py-parked")
    done = machine.call("-c", IN_PYTHON, program=[sys.executable])
    assert done.returncode == 0, done.stderr


def make_lone_tasks(machine):
    (machine.work / "keyed.json").write_text(json.dumps(effect("t.keyed", requestKey="key-1")))
    machine.melra("run", "--request", "keyed.json", "--yes")
    (machine.work / "once.json").write_text(json.dumps({"capabilities": [ONE_USE]}))
    with patch.dict(machine.env, MELRA_POLICY="once.json"):
        machine.task(write("granted.txt"), "--yes")
    unwanted = machine.task(write("unwanted.txt"), exit=3)["task"]["id"]
    with Runtime(Settings.from_environment(machine.env)) as runtime:
        tasks.cancel(runtime, runtime.journal.stream(unwanted), "mcp:local", Options())


def dump_on_postgres(machine):
    """A copy is moved, since moving retires a store."""
    shutil.copytree(machine.home, moved := machine.root / "moved")
    with (
        postgres.Cluster() as cluster,
        patch.dict(machine.env, MELRA_HOME=str(moved)),
        patch("platform.node", lambda: "frozen"),
    ):
        machine.melra("log", "copy", "--to", cluster.url(SCHEMA))
        options = ["--no-owner", "--inserts", f"--schema={SCHEMA}", cluster.url()]
        dump = subprocess.check_output([postgres.programs() / "pg_dump", *options], text=True)
    # What is left is plain SQL, for any version of the server.
    return re.sub(r"^(\\|-- |--$|SET ).*\n", "", dump, flags=re.MULTILINE)


def freeze():
    with machine_in_place() as machine:
        machine.home.mkdir(mode=0o700)
        (machine.home / "policy.json").write_text(json.dumps(POLICY))
        make_defined_runs(machine)
        make_python_runs(machine)
        make_lone_tasks(machine)
        (machine.root / "shown.json").write_text(json.dumps(shown(machine)))
        (machine.root / "postgres.sql").write_text(dump_on_postgres(machine))
        shutil.rmtree(machine.work / "__pycache__", ignore_errors=True)
        with tarfile.open(archive_of(FORMAT_VERSION), "x:gz") as archive:
            for name in ("home", "work", "shown.json", "postgres.sql"):
                archive.add(machine.root / name, name)
    (HERE / f"format-{FORMAT_VERSION}.txt").write_text(layout())


if __name__ == "__main__":
    if archive_of(FORMAT_VERSION).exists():
        sys.exit(f"format {FORMAT_VERSION} is frozen already; a change needs the next number")
    freeze()
