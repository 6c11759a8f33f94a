import os
import sys

import pytest

from melra.effects.terminal import adapter
from tests.effects.bench import python, terminal
from tests.support.documents import definition, node
from tests.support.machine import is_alive, until

FAMILY = "import os, time; pid = os.fork(); pid and print(pid, flush=True); time.sleep(100)"
ENGINE = f"""
import sys, time
from pathlib import Path
from melra.effects.attempt import Attempt
from melra.effects.terminal.adapter import TerminalAdapter
from melra.effects.terminal.model import TerminalOperation
from melra.workspace import Workspace

jobs = TerminalAdapter(None, long_lived=True)
workspace = Workspace(Path.cwd(), Path.cwd() / "home", 0)
def perform(**fields):
    return jobs.perform(TerminalOperation(kind="terminal", **fields), workspace, Attempt("j"))
job = perform(action="start", command=sys.executable, args=("-S", "-c", {FAMILY!r}))
while not (child := perform(action="output", job_id="j")["stdout"]).endswith("\\n"):
    time.sleep(0.005)
print(job["pid"], child, flush=True)
time.sleep(100)
"""


def look(bench, job, action="output"):
    return bench.perform(terminal(action, jobId=job["jobId"]))


def test_an_interactive_job_answers_what_it_is_sent_until_it_is_stopped(bench):
    job = bench.perform(terminal("start", command="cat", interactive=True, input="one"))
    assert job["started"]
    assert bench.perform(terminal("send", jobId=job["jobId"], input="two"))["sent"]
    until(lambda: look(bench, job)["stdout"] == "one\ntwo\n")
    status = look(bench, job, "status")
    assert status["running"]
    assert "exitCode" not in status
    assert look(bench, job, "stop")["stopped"]
    assert not look(bench, job)["running"]
    assert not is_alive(job["pid"])


def test_a_job_that_ends_keeps_its_exit_code_and_the_end_of_its_output(bench):
    code = "import sys; print('x' * 2**20 + 'end'); sys.exit(3)"
    job = bench.perform(python(code, action="start", maxOutputChars=5))
    until(lambda: not look(bench, job)["running"])
    report = look(bench, job)
    assert (report["exitCode"], report["stdout"], report["truncated"]) == (3, "xend\n", True)


@pytest.mark.parametrize("ending", ["stop", "close"])
def test_stopping_a_job_or_closing_its_engine_ends_all_its_processes(bench, ending):
    job = bench.perform(python(FAMILY, action="start"))
    until(lambda: look(bench, job)["stdout"].endswith("\n"))
    child = int(look(bench, job)["stdout"])
    assert is_alive(child)
    look(bench, job, "stop") if ending == "stop" else bench.adapters["terminal"].close()
    until(lambda: not is_alive(job["pid"]) and not is_alive(child))


def test_a_job_dies_with_an_engine_that_is_killed(machine):
    engine = machine.spawn(program=[sys.executable, "-c", ENGINE])
    pids = [int(pid) for pid in engine.stdout.readline().split()]
    assert [is_alive(pid) for pid in pids] == [True, True]
    os.kill(engine.pid, 9)
    until(lambda: not any(map(is_alive, pids)))


def test_sending_to_a_job_that_takes_no_input_is_a_plain_failure(bench):
    job = bench.perform(python("import time; time.sleep(100)", action="start"))
    ended = bench.failure(terminal("send", jobId=job["jobId"], input="x"))
    assert (ended.fault.code, ended.no_effect) == ("job_takes_no_input", True)


def test_input_that_a_job_never_reads_times_out_as_doubt(bench):
    job = bench.perform(python("import time; time.sleep(100)", action="start", interactive=True))
    ended = bench.failure(terminal("send", jobId=job["jobId"], input="x" * 300_000, timeoutMs=100))
    assert (ended.fault.code, ended.no_effect) == ("timed_out", False)


def test_an_unknown_job_is_a_plain_failure(bench):
    ended = bench.failure(terminal("stop", jobId="unknown"))
    assert (ended.fault.code, ended.no_effect) == ("job_not_found", True)


def test_running_jobs_are_limited_and_an_ended_one_gives_up_its_place(bench, monkeypatch):
    monkeypatch.setattr(adapter, "MAX_JOBS", 1)
    start = terminal("start", command="cat", interactive=True)
    job = bench.perform(start)
    assert bench.failure(start).fault.code == "too_many_jobs"
    look(bench, job, "stop")
    assert bench.perform(start)["started"]


def test_one_shot_commands_refuse_to_start_a_job(machine):
    start = terminal("start", command="cat")
    assert "background_job_refused" in machine.error("run", "--request", machine.save(start))
    path = machine.save(definition(node("n", start)))
    assert "background_job_refused" in machine.error("workflow", "run", path, "--yes")
