"""A prune may land between any two transactions of somebody who is looking."""

import shutil
from contextlib import closing
from itertools import count
from threading import current_thread, main_thread
from types import SimpleNamespace

import pytest

import melra
from melra.api import listings, run_pages
from melra.api.approval_queue import ApprovalQueue
from melra.api.caller_scope import CallerScope
from melra.api.feed import Feed
from melra.api.lookup import open_run
from melra.api.read_only import ReadOnlyViews
from melra.api.views.runs import wave_view
from melra.api.waits import Waits
from melra.core.values import Caller
from melra.log import pruning
from melra.log.store import Window
from tests.engine.harness import QuickMachine
from tests.support.documents import definition, info, node, write
from tests.upkeep.stores import finish_runs

ONE_READ, ONE_WRITE = definition(node("a", info())), definition(node("a", write("out.txt")))
LISTS = {
    "runs": lambda at: [run.id for run in at.engine.runs()],
    "workflow list": lambda at: listings.list_runs(at.runtime, Window(10)),
    "run search": lambda at: listings.list_runs(at.runtime, Window(10), "e"),
    "task search": lambda at: listings.list_tasks(at.runtime, Window(10), "e"),
    "feed": lambda at: Feed(at.runtime.journal, last=1000).read(),
    "approval_queue": lambda at: ApprovalQueue(at.runtime, "me").waiting(),
    "waits": lambda at: Waits(at.runtime.journal, at.read_only).list_for(at.caller_scope, None),
}
PAGES = {
    "events": lambda at: at.engine.events("done-1"),
    "wave": lambda at: wave_view(at.runtime.journal, open_run(at.runtime, "done-1"), 0),
    "graph": lambda at: at.read_only.graph(at.caller_scope, "done-1"),
    "node": lambda at: run_pages.details(at.read_only, at.caller_scope, "done-1", "look"),
    "task events": lambda at: at.read_only.task_events(at.caller_scope, at.task),
}


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """Oldest first: one run that stays, two that have ended, and work that is about to end."""
    with closing(QuickMachine(tmp_path_factory.mktemp("filled"))) as machine:
        machine.melra("workflow", "plan", machine.save(ONE_READ), "--id", "stays")
        finish_runs(machine, "done-1", "done-2")
        machine.melra("workflow", "run", machine.save(ONE_WRITE), "--id", "ends", exit=3)
        machine.lone = machine.task(write("lone.txt"), exit=3)["task"]["id"]
        yield machine


def interleaved(filled, folder, look):
    """What `look` gives or raises, with a prune before each of its transactions in turn."""
    for nth in count(1):
        home, reads = shutil.copytree(filled.home, folder / str(nth)), count(1)
        with melra.Engine(home, workspace=filled.work) as engine:
            runtime = engine._embedding.runtime
            at = SimpleNamespace(
                engine=engine,
                runtime=runtime,
                read_only=ReadOnlyViews(runtime.journal),
                caller_scope=CallerScope(runtime, str(filled.work), Caller()),
                task=engine.get("done-1").nodes["look"].task_ids[0],
            )

            def read(read=runtime.journal.read, nth=nth, reads=reads, home=home):
                if current_thread() is main_thread() and next(reads) == nth:
                    end_and_prune(filled, home)
                return read()

            runtime.journal.read = read
            try:
                outcome = look(at)
            except melra.MelraError as error:
                outcome = error
            if next(reads) <= nth:
                assert nth > 1
                return
            del runtime.journal.read
            yield outcome


def end_and_prune(filled, home):
    with melra.Engine(home, workspace=filled.work) as other:
        other.cancel("ends")
        other.reject(filled.lone)
        journal = other._embedding.runtime.journal
        report = pruning.prune(journal, journal.now() + 1, journal.now())
    assert (report.runs, report.tasks) == (3, 1)


@pytest.mark.parametrize("name", LISTS)
def test_a_list_leaves_out_what_is_pruned_under_it(filled, tmp_path, name):
    for outcome in interleaved(filled, tmp_path, LISTS[name]):
        assert not isinstance(outcome, Exception)
        assert "log_damaged" not in str(outcome)
        assert "cannot be read" not in str(outcome)


@pytest.mark.parametrize("name", PAGES)
def test_a_page_of_what_is_pruned_under_it_says_that_it_is_gone(filled, tmp_path, name):
    outcomes = interleaved(filled, tmp_path, PAGES[name])
    codes = {getattr(outcome, "code", None) for outcome in outcomes}
    assert codes <= {"workflow_pruned", "workflow_not_found", "task_not_found"}


def test_recovery_goes_past_a_run_that_ends_and_is_pruned_under_it(filled, tmp_path):
    for outcome in interleaved(filled, tmp_path, lambda at: at.engine.recover()):
        assert [handle.id for handle in outcome] in ([], ["ends"])


def test_a_search_goes_on_past_the_run_that_its_last_batch_ended_with(
    filled, tmp_path, monkeypatch
):
    def search(at):
        return listings.list_runs(at.runtime, Window(10), "stays")

    monkeypatch.setattr(listings, "_SEARCHED_AT_ONCE", 1)
    for outcome in interleaved(filled, tmp_path, search):
        assert [run["id"] for run in outcome["workflows"]] == ["stays"]


def test_the_page_after_a_pruned_run_is_not_passed_off_as_the_end(filled, tmp_path):
    def next_page(at):
        return listings.list_runs(at.runtime, Window(10, before="done-1"))

    assert [each.code for each in interleaved(filled, tmp_path, next_page)] == ["page_not_found"]
