"""The simulation repeats itself from a seed, catches each planted fault, and shrinks a failure.

`tests/core/test_machines.py` runs it against the product as it is.
"""

import os
import subprocess
import sys
from contextlib import suppress
from itertools import chain
from pathlib import Path

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from crash_tests.simulation import campaign, play
from crash_tests.simulation.__main__ import main
from crash_tests.simulation.family.history import FamilyHistory
from crash_tests.tally import Breach
from melra import clock
from melra.api import exits
from melra.core import commands as cmd
from melra.core import decide, due, plan
from melra.core import events as ev
from melra.core.decide import admission, judging, outcomes, recovery
from melra.core.evolve import lanes
from melra.core.evolve import nodes as evolving_nodes
from melra.core.evolve import tasks as evolving_tasks
from melra.core.follow import nodes as following_nodes
from melra.core.follow import runs
from melra.core.task import Task
from melra.engine import admission as admitting
from melra.engine import committer, driver, owner, proposals, task, threads, verifying, watcher
from melra.errors import StoreError
from melra.log import journal, owners, projections

SEEDS = range(1_000)
_OF_FAMILIES = {plan.Spawn, plan.Join, plan.Send, plan.Receive}


def dispatch_before_commit(patch):
    def hasty(its_owner, start, prepared, *rest):
        admitted = admitting.admit(its_owner, start, prepared, *rest)
        if admitted.attempt and prepared.looks_at_the_world:
            prepared.adapter.perform(prepared.request.operation, None, admitted.attempt)
        return admitted

    patch.setattr(task, "admit", hasty)


def intents_not_synced(patch):
    def unsynced(*arguments):
        admitted = admitting.admit(*arguments)
        admitted.proposal.synced = False
        return admitted

    patch.setattr(task, "admit", unsynced)


def a_failed_commit_is_acted_on(patch):
    leave = journal._Transaction.__exit__

    def heedless(self, *error):
        with suppress(StoreError):
            leave(self, *error)

    patch.setattr(journal._Transaction, "__exit__", heedless)


def decisions_not_synced(patch):
    def append(self, stream, *commands):
        is_first = stream.state.sequence == 0
        return self.commit(committer.Proposal(stream, commands, synced=is_first))

    patch.setattr(committer.Committer, "append", append)


def no_epoch_check(patch):
    for module in (proposals, driver):
        patch.setattr(module, "refuse_unless_owner", lambda *arguments: None)


def no_baseline(patch):
    take = admitting._take_baseline

    def blind(*arguments):
        baseline = take(*arguments)
        return replace(baseline, held=(False,) * len(baseline.held))

    patch.setattr(admitting, "_take_baseline", blind)


def an_interrupt_lets_go_at_once(patch):
    next_moment = driver.Driver._next_moment

    def unless_interrupted(self, *times):
        if self._options.interruption.requested:
            raise KeyboardInterrupt
        return next_moment(self, *times)

    patch.setattr(driver.Driver, "_next_moment", unless_interrupted)
    patch.setattr(owner.Owner, "join", lambda self: iter(()))


def an_interrupt_drops_the_lease_at_once(patch):
    def unrecorded(its_owner):
        yield from ()
        return False

    an_interrupt_lets_go_at_once(patch)
    patch.setattr(owner, "_let_go", unrecorded)


def a_live_owner_passes_for_dead(patch):
    patch.setattr(owners.Leases, "is_alive", lambda *arguments, **options: False)


def a_shortage_fails_the_call(patch):
    patch.setattr(task, "is_shortage", lambda error: False)


def a_shortage_makes_evidence_unclear(patch):
    patch.setattr(verifying, "is_shortage", lambda error: False)


def no_thread_is_asked_for_again(patch):
    patch.setattr(threads.Threads, "_mind", lambda self: None)


def the_watcher_tells_nobody(patch):
    patch.setattr(watcher.Watcher, "_tell", lambda self, stream_ids: None)


def claim_repeats_a_running_change(patch):
    def claim(state, command, now):
        return [
            ev.TaskAttemptFailed(e.task_id, e.error) if isinstance(e, ev.TaskDoubted) else e
            for e in recovery.claim(state, command, now)
        ]

    patch.setitem(decide._RULES, cmd.Claim, claim)
    # The core's own second line of defence would refuse the event.
    patch.setattr(evolving_tasks, "_fail_attempt", lambda task, event, at: None)


def doubt_counts_as_failure(patch):
    def report(state, command, now):
        return outcomes.report_failure(state, replace(command, no_effect=True), now)

    patch.setitem(decide._RULES, cmd.ReportFailure, report)


def projection_drifts(patch):
    row = projections._task_row

    def drifting(keys, state, *rest):
        return row(keys, state, *rest)._replace(updated_at=state.updated_at)

    patch.setattr(projections, "_task_row", drifting)


def decision_changes_the_state(patch):
    def claim(state, command, now):
        state.run.spent_ms = 0
        return recovery.claim(state, command, now)

    patch.setitem(decide._RULES, cmd.Claim, claim)


def approval_is_not_needed(patch):
    patch.setattr(Task, "is_approved", lambda self, digest, now: True)


def halt_is_ignored(patch):
    may_start = admission._may_start

    def regardless(state, task, now):
        return may_start(replace(state, run=replace(state.run, halt=None)), task, now)

    patch.setattr(admission, "_may_start", regardless)


def run_ends_in_doubt(patch):
    is_over = runs._work_is_over
    patch.setattr(runs, "_work_is_over", lambda state, run: run.ending or is_over(state, run))


def question_prints_no_exit(patch):
    patch.setattr(exits, "_answers", lambda state, node: [])


def exit_leads_nowhere(patch):
    resume = exits.Exit("melra workflow resume run", "")
    patch.setattr(exits, "_answers", lambda state, node: [resume])


def after_is_ignored(patch):
    add_node = evolving_nodes.add_node

    def unordered(state, its_plan, terms):
        add_node(state, its_plan, replace(terms, after=()))
        state.nodes[its_plan.id].terms = terms

    patch.setattr(evolving_nodes, "add_node", unordered)


def after_counts_as_depends_on(patch):
    unblock = evolving_nodes._unblock

    def strict(state, node):
        own = node.plan
        node.plan = replace(own, depends_on=(*own.depends_on, *node.terms.after))
        unblock(state, node)
        node.plan = own

    patch.setattr(evolving_nodes, "_unblock", strict)


def no_failure_is_tolerated(patch):
    patch.setattr(following_nodes, "_fails_the_run", lambda state, node: not state.run.ending)


def every_item_starts_at_once(patch):
    def open_all(state, node):
        for index in range(len(node.lanes), len(getattr(node.plan, "items", ()))):
            lanes.open_lane(state, node, index)

    patch.setattr(lanes, "open_next_items", open_all)


def timers_are_short(patch):
    set_timer = evolving_nodes._set_timer
    patch.setattr(
        evolving_nodes, "_set_timer", lambda state, node, at: set_timer(state, node, at - 100)
    )


def one_yes_is_enough(patch):
    def judge(state, command, now):
        events = judging.judge(state, command, now)
        if isinstance(last := events[-1], ev.TaskJudged):
            events.append(judging._close(state.task(last.task_id), last.verdict))
        return events

    patch.setitem(decide._RULES, cmd.Judge, judge)


def waits_are_ranked_backwards(patch):
    patch.setattr(runs, "_WAITS_GRAVEST_FIRST", runs._WAITS_GRAVEST_FIRST[::-1])


def timers_do_not_make_a_run_due(patch):
    patch.setattr(due, "next_wake", lambda state: None)


def a_waiting_run_is_always_due(patch):
    patch.setattr(projections, "next_drive", lambda state: 0)


PLANTED = {
    dispatch_before_commit: (Breach.UNLOGGED_EFFECT, "no intent on disk"),
    intents_not_synced: (Breach.UNLOGGED_EFFECT, "no intent on disk"),
    a_failed_commit_is_acted_on: (Breach.UNLOGGED_EFFECT, "no intent on disk"),
    an_interrupt_drops_the_lease_at_once: (Breach.BROKEN_RULE, "lease was given back"),
    an_interrupt_lets_go_at_once: (Breach.BROKEN_RULE, "let the run go while"),
    a_live_owner_passes_for_dead: (Breach.BROKEN_RULE, "took the run over while"),
    a_shortage_fails_the_call: (Breach.BROKEN_RULE, "never began"),
    a_shortage_makes_evidence_unclear: (Breach.BROKEN_RULE, "a shortage came to"),
    no_thread_is_asked_for_again: (Breach.NO_EXIT, "nothing will wake it"),
    the_watcher_tells_nobody: (Breach.NO_EXIT, "nothing will wake it"),
    decisions_not_synced: (Breach.LOST_ACKNOWLEDGEMENT, "reported as done"),
    no_epoch_check: (Breach.BROKEN_RULE, "a former owner started"),
    no_baseline: (Breach.FALSE_SUCCESS, "did not land"),
    claim_repeats_a_running_change: (Breach.DUPLICATE, "sent twice"),
    doubt_counts_as_failure: (Breach.FALSE_FAILURE, "landed or still may"),
    projection_drifts: (Breach.FAILED_REBUILD, "derived rows differ"),
    decision_changes_the_state: (Breach.FAILED_REBUILD, "differs from its replay"),
    approval_is_not_needed: (Breach.BROKEN_RULE, "no live approval"),
    halt_is_ignored: (Breach.BROKEN_RULE, "after its run was stopped"),
    run_ends_in_doubt: (Breach.BROKEN_RULE, "could still land"),
    question_prints_no_exit: (Breach.NO_EXIT, "prints no exit"),
    exit_leads_nowhere: (Breach.NO_EXIT, "never end the run"),
    after_is_ignored: (Breach.BROKEN_RULE, "started before"),
    after_counts_as_depends_on: (Breach.BROKEN_RULE, "wrongly skipped"),
    no_failure_is_tolerated: (Breach.BROKEN_RULE, "though it may fail"),
    every_item_starts_at_once: (Breach.BROKEN_RULE, "too many items"),
    timers_are_short: (Breach.BROKEN_RULE, "woke early"),
    one_yes_is_enough: (Breach.FALSE_SUCCESS, "question unjudged"),
    waits_are_ranked_backwards: (Breach.BROKEN_RULE, "and should be"),
    timers_do_not_make_a_run_due: (Breach.NO_EXIT, "would miss work"),
    a_waiting_run_is_always_due: (Breach.NO_EXIT, "nothing will wake it"),
}


# Where a search was last seen to end, and so where it begins. A stale one costs only time.
SHOWN_BY = {
    a_failed_commit_is_acted_on: 60,
    an_interrupt_lets_go_at_once: 72,
    a_shortage_makes_evidence_unclear: 299,
    doubt_counts_as_failure: 45,
    halt_is_ignored: 77,
    one_yes_is_enough: 54,
}


def first_to_show(plant):
    breach, words = PLANTED[plant]
    for seed in (SHOWN_BY.get(plant, 0), *SEEDS):
        if (broken := play(seed).broken) and broken.breach is breach and words in str(broken):
            return seed
    raise AssertionError(f"no history shows {plant.__name__}")


@pytest.mark.parametrize("plant", PLANTED, ids=lambda plant: plant.__name__)
def test_a_planted_fault_is_caught_in_a_history_that_is_sound_without_it(plant):
    with pytest.MonkeyPatch.context() as patch:
        plant(patch)
        seed = first_to_show(plant)
    assert play(seed).broken is None


def test_a_failure_gives_its_seed_and_shrinks(monkeypatch):
    doubt_counts_as_failure(monkeypatch)
    seed, length = next((seed, length) for seed, length in _failures() if length > 30)

    ((breach, detail),) = campaign(1, seed).violations
    headline, *transcript, verdict = detail.splitlines()
    assert breach is Breach.FALSE_FAILURE
    assert headline.endswith(f"python -m crash_tests.simulation {seed}")
    assert "landed or still may" in verdict
    assert len(transcript) < length / 2

    shown = CliRunner().invoke(main, [str(seed)])
    assert shown.exit_code == 1
    assert len(shown.output.splitlines()) == length + 1


def _failures():
    for seed in SEEDS[SHOWN_BY[doubt_counts_as_failure] :]:
        if (history := play(seed)).broken:
            yield seed, len(str(history.host.transcript).splitlines())


def test_a_campaign_counts_every_history_and_depends_only_on_its_seeds():
    real_clock = clock.now
    whole = campaign(60, 0)
    assert whole == campaign(25, 0) + campaign(35, 25)
    assert whole.trials == whole.completed + whole.parked == 60
    assert min(whole.crash_points, whole.completed, whole.parked) > 0
    assert clock.now is real_clock


def test_a_seed_gives_the_same_history_in_another_process_whatever_came_before():
    script = (
        "from crash_tests.simulation import play\n"
        "for seed in reversed(range(30)): print(play(seed).host.transcript)"
    )
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    command, root = [sys.executable, "-c", script], Path(__file__).parents[1]
    theirs = subprocess.check_output(command, cwd=root, env=environment, text=True)
    ours = [f"{play(seed).host.transcript}\n" for seed in range(30)]
    assert theirs == "".join(reversed(ours))


def test_every_kind_of_node_is_generated_and_every_fault_strikes():
    kinds = set(plan.NodePlan.__args__)
    signs = {
        "is killed",
        "the power is cut",
        "loses its lock",
        "freezes",
        "threads can be had",
        "has no descriptors",
        "ends with database_unreachable",
        "its commit failed",
        "gets a signal",
        "ends with KeyboardInterrupt",
        "the clock jumps by -",
        "ends with BodyBug",
        "(timed_out)",
    }
    for seed in SEEDS:
        host = play(seed).host
        transcript = str(host.transcript)
        kinds -= {type(node.plan) for node in host.judge.state.nodes.values()}
        signs = {sign for sign in signs if sign not in transcript}
        if kinds <= _OF_FAMILIES and not signs:
            break
    for seed in SEEDS:
        records = chain(*play(seed, FamilyHistory).host.log.streams.values())
        kinds -= {type(each.event.plan) for each in records if type(each.event) is ev.NodeAdded}
        if not kinds:
            break
    assert (kinds, signs) == (set(), set())
