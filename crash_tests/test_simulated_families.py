"""Families keep every promise, and each promise catches a fault that is planted to break it."""

import os
import subprocess
import sys
from functools import partial
from itertools import filterfalse
from pathlib import Path

import pytest
from msgspec.structs import replace

from crash_tests.simulation import campaign, play
from crash_tests.simulation.family.history import FamilyHistory
from crash_tests.tally import Breach
from melra.api import messages as sending
from melra.core import budget, decide, due, forking, outgoing, precedents
from melra.core import commands as cmd
from melra.core import events as ev
from melra.core.decide import nodes as deciding_nodes
from melra.core.decide import talking
from melra.core.evolve import lasting
from melra.core.evolve import talking as evolving
from melra.core.follow import children
from melra.core.inbox import Inbox
from melra.core.machines.node import NodeStatus
from melra.core.machines.run import HALTED, RunStatus
from melra.core.plan import Spawn
from melra.core.state import State
from melra.engine import forks, reach
from melra.engine.proposals import Proposal
from melra.pipeline import children as joining
from melra.pipeline import messages, replay

SEEDS = range(1_000)
_RULE = Breach.BROKEN_RULE


def _never_passed_on(patch, kind):
    caused_by = outgoing._caused_by
    patch.setattr(
        outgoing, "_caused_by", lambda *its: () if type(its[2]) is kind else caused_by(*its)
    )


def _changed(patch, owner, name, change):
    original = getattr(owner, name)
    patch.setattr(owner, name, lambda *arguments: change(original(*arguments)))


def a_child_does_not_know_its_parent(patch):
    _changed(patch, outgoing, "_child_of", lambda created: replace(created, parent=None))


def a_spawn_is_done_with_no_child(patch):
    _changed(patch, talking, "spawn", lambda events: events[1:])


def a_parent_is_not_told_of_a_halt(patch):
    _changed(
        patch, evolving, "status_for_parent", lambda s: RunStatus.RUNNING if s in HALTED else s
    )


def a_parent_is_told_another_result(patch):
    _changed(patch, outgoing, "_change_of", lambda change: replace(change, result=b"1"))


def a_body_is_given_another_result(patch):
    _changed(patch, joining.JoinCall, "value", lambda result: result | {"role": "another"})


def a_join_hides_an_approval(patch):
    patch.setitem(children._WAITS, RunStatus.AWAITING_APPROVAL, NodeStatus.RUNNING)


def a_join_does_not_wait(patch):
    patch.setattr(children, "COMPLETE", tuple(RunStatus))


def a_cancel_stays_with_its_run(patch):
    _never_passed_on(patch, ev.RunCancelled)


def a_retry_stays_with_its_run(patch):
    _never_passed_on(patch, ev.RunRetried)


def no_child_is_detached(patch):
    child = evolving.Child
    patch.setattr(
        evolving, "Child", lambda name, is_detached, standing: child(name, False, standing)
    )


def a_message_is_not_delivered(patch):
    _never_passed_on(patch, ev.MessageSent)


def a_send_is_done_with_no_message(patch):
    _changed(patch, messages.SendCall, "_post", lambda post: replace(post, is_repeat=True))


def a_key_lasts_for_one_history(patch):
    patch.setattr(messages, "had_message_key", lambda *arguments: False)


def a_person_is_told_that_every_message_is_new(patch):
    def send(*arguments):
        yield from original(*arguments)
        return True

    original = sending.send
    patch.setattr(sending, "send", send)


def a_message_is_not_synced(patch):
    patch.setattr(sending, "Proposal", lambda stream, given, synced: Proposal(stream, given, False))


def the_last_topic_goes_first(patch):
    oldest = Inbox.oldest
    patch.setattr(
        Inbox, "oldest", lambda self, topics: oldest(self, topics[-1:]) or oldest(self, topics)
    )


def a_cancelled_receive_keeps_its_message(patch):
    def put_back(state, command, now):
        events = talking.put_back(state, command, now)
        return [each for each in events if not isinstance(each, ev.MessagePutBack)]

    patch.setitem(decide._RULES, cmd.PutBack, put_back)


def a_receive_with_a_timeout_hears_nothing(patch):
    letter_for = due.letter_for
    for module in (budget, deciding_nodes, due, evolving, talking):
        patch.setattr(
            module, "letter_for", lambda run, at: None if at.wake_at else letter_for(run, at)
        )


def a_message_wakes_nobody(patch):
    patch.setattr(evolving, "letter_for", lambda run, node: None)


def a_new_history_has_an_empty_inbox(patch):
    begin = lasting.begin_again
    patch.setattr(
        lasting, "begin_again", lambda state, old: begin(state, replace(old, inbox=Inbox()))
    )


def a_replay_emits_again(patch):
    patch.setattr(replay, "_emitted", lambda *arguments: {})


def updates_are_dropped(patch):
    _changed(patch, reach, "sorted_out", lambda found: (found[0], None, found[2]))


def step_keys_ignore_the_history(patch):
    keys = State.step_keys
    patch.setattr(
        State,
        "step_keys",
        lambda self, at: keys(replace(self, run=replace(self.run, history=0)), at),
    )


def a_fork_has_its_sources_step_keys(patch):
    creation = forking.creation

    def same_keys(source, fork, trace_id, *rest):
        created, *others = creation(source, fork, trace_id, *rest)
        return [cmd.CreateRun(replace(created.run, origin=source.origin)), *others]

    patch.setattr(forking, "creation", same_keys)


def _forks_forget(patch, is_forgotten):
    for module in (forking, precedents):
        _changed(patch, module, "standing_changes", partial(filterfalse, is_forgotten))


def a_fork_makes_a_change_again(patch):
    _forks_forget(patch, lambda precedent: precedent.task)


def a_fork_spawns_again(patch):
    _forks_forget(patch, lambda precedent: type(precedent.plan) is Spawn)


def a_fork_ignores_what_its_relatives_do_later(patch):
    patch.setattr(forks, "relatives_of", lambda journal, state: ())


def a_fork_has_an_empty_inbox(patch):
    _changed(patch, forking, "_calls", lambda its: (e for e in its if type(e) is not cmd.Deliver))


def a_live_run_is_forked(patch):
    patch.setattr(forking, "refuse_unless_forkable", lambda *arguments: None)


PLANTED = {
    a_child_does_not_know_its_parent: (_RULE, "not created in the commit"),
    a_spawn_is_done_with_no_child: (Breach.FALSE_SUCCESS, "there is no child"),
    a_parent_is_not_told_of_a_halt: (_RULE, "for running, and it is"),
    a_parent_is_told_another_result: (_RULE, "has another result than"),
    a_body_is_given_another_result: (Breach.FALSE_SUCCESS, "another child's result"),
    a_join_hides_an_approval: (_RULE, "for a child awaiting_approval"),
    a_join_does_not_wait: (Breach.FALSE_SUCCESS, "done before its child"),
    a_cancel_stays_with_its_run: (_RULE, "the cancel of"),
    a_retry_stays_with_its_run: (_RULE, "the retry of"),
    no_child_is_detached: (_RULE, "reached detached"),
    a_message_is_not_delivered: (_RULE, "not delivered in the commit"),
    a_send_is_done_with_no_message: (Breach.FALSE_SUCCESS, "nothing was delivered"),
    a_key_lasts_for_one_history: (Breach.DUPLICATE, "delivered twice"),
    a_person_is_told_that_every_message_is_new: (_RULE, "a send said True"),
    a_message_is_not_synced: (Breach.LOST_ACKNOWLEDGEMENT, "took a message"),
    the_last_topic_goes_first: (_RULE, "did not take the oldest"),
    a_cancelled_receive_keeps_its_message: (_RULE, "its inbox gave up"),
    a_receive_with_a_timeout_hears_nothing: (_RULE, "with its message in the inbox"),
    a_message_wakes_nobody: (Breach.NO_EXIT, "nothing ends the family"),
    a_new_history_has_an_empty_inbox: (_RULE, "less what was received"),
    a_replay_emits_again: (Breach.DUPLICATE, "is stored twice"),
    updates_are_dropped: (_RULE, "are stored"),
    step_keys_ignore_the_history: (Breach.DUPLICATE, "has the step key of"),
    a_fork_has_its_sources_step_keys: (Breach.DUPLICATE, "has the step key of"),
    a_fork_makes_a_change_again: (Breach.DUPLICATE, "as it was by"),
    a_fork_ignores_what_its_relatives_do_later: (Breach.DUPLICATE, "as it was by"),
    a_fork_spawns_again: (Breach.DUPLICATE, "a second time"),
    a_fork_has_an_empty_inbox: (_RULE, "and its source"),
    a_live_run_is_forked: (_RULE, "was forked while"),
}
# These show within a few seeds, and the rest take longer.
QUICK = (
    a_child_does_not_know_its_parent,
    a_parent_is_told_another_result,
    a_message_is_not_delivered,
    updates_are_dropped,
    a_fork_has_its_sources_step_keys,
    a_fork_has_an_empty_inbox,
)


def first_to_show(breach, words):
    for seed in SEEDS:
        broken = play(seed, FamilyHistory).broken
        if broken and broken.breach is breach and words in str(broken):
            return seed
    return None


@pytest.mark.parametrize(
    "plant",
    [pytest.param(each, marks=[pytest.mark.long] * (each not in QUICK)) for each in PLANTED],
    ids=lambda plant: plant.__name__,
)
def test_a_planted_fault_is_caught_in_a_history_that_is_sound_without_it(plant):
    with pytest.MonkeyPatch.context() as patch:
        plant(patch)
        seed = first_to_show(*PLANTED[plant])
    assert seed is not None
    assert play(seed, FamilyHistory).broken is None


@pytest.mark.parametrize("size", [40, pytest.param(1_000, marks=pytest.mark.long)])
def test_random_families_keep_every_promise(size):
    tally = campaign(size, 0, FamilyHistory)
    assert [each.detail for each in tally.violations] == []
    assert min(tally.crash_points, tally.completed, tally.parked) > 0


@pytest.mark.long
def test_a_seed_gives_the_same_family_in_another_process_whatever_came_before():
    script = (
        "from crash_tests.simulation import play\n"
        "from crash_tests.simulation.family.history import FamilyHistory as kind\n"
        "for seed in reversed(range(30)): print(play(seed, kind).host.transcript)"
    )
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    command, root = [sys.executable, "-c", script], Path(__file__).parents[1]
    theirs = subprocess.check_output(command, cwd=root, env=environment, text=True)
    ours = [f"{play(seed, FamilyHistory).host.transcript}\n" for seed in range(30)]
    assert theirs == "".join(reversed(ours))
