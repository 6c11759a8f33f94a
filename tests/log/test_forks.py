"""A child inherits SQLite's memory of its parent's locks, and none of the locks."""

import sys
from textwrap import dedent

import pytest

PRELUDE = """
import gc, os, sys, threading
from pathlib import Path
import melra
from melra.log.sqlite import forks
from tests.log.neighbours import from_another_process

@melra.mutation
def charge() -> None:
    print("charged", flush=True)

@melra.workflow
def bill() -> None:
    charge()

def journal_of(engine):
    return engine._embedding.runtime.journal

def wait_for_child():
    assert os.wait()[1] == 0

def write_until(may_end):
    def write():
        with journal_of(parent).write(synced=True) as writer:
            # Too much for the cache, so that it reaches the WAL before the commit.
            writer.run("CREATE TABLE big AS SELECT randomblob(5000000) AS x")
            began.set()
            may_end()
    began = threading.Event()
    (thread := threading.Thread(target=write)).start()
    began.wait()
    return thread

file = Path(os.environ["MELRA_HOME"], "melra.sqlite")
parent = melra.Engine()
parent.run(melra.workflow(name="first")(lambda: None))
heard, told = os.pipe()
"""


@pytest.fixture
def run(machine):
    def output_of(script):
        (path := machine.work / "forking.py").write_text(PRELUDE + dedent(script))
        done = machine.call("-Wignore::DeprecationWarning", path, program=[sys.executable])
        assert (done.returncode, done.stderr) == (0, "")
        assert machine.melra("log", "verify")["ok"]
        return done.stdout.split()

    return output_of


@pytest.mark.parametrize("ending", ["parent.close()", "sys.exit()", "os._exit(0)"])
@pytest.mark.parametrize("child_opens", ["before", "after"])
def test_a_daemon_keeps_its_log_however_its_parent_ends(machine, run, ending, child_opens):
    said = run(f"""
        opened, has_opened = os.pipe()
        if os.fork():
            os.read(opened, 1)
            {ending}
            sys.exit()
        os.close(told)
        child = melra.Engine() if {child_opens == "before"} else None
        os.write(has_opened, b".")
        os.read(heard, 1)
        child = child or melra.Engine()
        from_another_process(file, "SELECT count(*) FROM events")
        child.run(bill, run_id="march")
        os._exit(0)
    """)
    assert said == ["charged"]
    assert machine.inspect("march")["status"] == "verified_complete"


def test_a_child_that_is_forked_during_a_write_waits_its_turn_and_excludes_others(machine, run):
    said = run("""
        def until_a_fork_waits():
            while not forks._forking_thread and not has_forked.wait(0.001):
                pass

        has_forked = threading.Event()
        thread = write_until(until_a_fork_waits)
        if os.fork():
            has_forked.set()
            wait_for_child()
            sys.exit()
        child = melra.Engine()
        child.run(bill, run_id="march")
        with journal_of(child).write(synced=True):
            print(from_another_process(file, "BEGIN IMMEDIATE"))
    """)
    assert said == ["charged", "busy"]
    assert machine.sql("SELECT length(x) FROM big") == [(5_000_000,)]


def test_a_child_of_a_write_that_would_not_end_is_refused_and_harms_nothing(machine, run):
    said = run("""
        forks._WAIT_SECONDS = 0
        thread = write_until(lambda: os.read(heard, 1))
        if os.fork():
            wait_for_child()
            print(from_another_process(file, "BEGIN IMMEDIATE"))
            os.write(told, b".")
            thread.join()
            print(from_another_process(file, "SELECT length(x) FROM big"))
            sys.exit()
        try:
            melra.Engine()
        except melra.MelraError as error:
            print(error.code, flush=True)
        del parent
        gc.collect()
    """)
    assert said == ["store_forked", "busy", "[(5000000,)]"]


@pytest.mark.parametrize("parting", ["parent.close()", "del parent; gc.collect()", "pass"])
def test_a_child_that_ends_late_does_not_delete_a_later_wal(machine, run, parting):
    run(f"""
        if os.fork() == 0:
            os.read(heard, 1)
            {parting}
            sys.exit()
        parent.close()
        if os.fork() == 0:
            (killed := melra.Engine()).run(bill, run_id="march")
            os._exit(0)
        wait_for_child()
        os.write(told, b".")
        wait_for_child()
    """)
    assert machine.inspect("march")["status"] == "verified_complete"


def test_a_child_does_not_keep_a_dead_parents_write_lock(run):
    said = run("""
        if os.fork():
            with journal_of(parent).write(synced=True):
                os._exit(0)
        os.close(told)
        os.read(heard, 1)
        with melra.Engine() as child:
            child.run(bill, run_id="march")
    """)
    assert said == ["charged"]
