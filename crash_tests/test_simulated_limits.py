"""The simulation catches each fault that is planted in limits, launches, retries and fencing."""

import pytest
from msgspec.structs import replace

from crash_tests.simulation import play
from crash_tests.simulation.choices import Choices
from crash_tests.simulation.planning import draw_program
from crash_tests.tally import Breach
from melra.core import commands as cmd
from melra.core import decide, limits, step
from melra.core.decide import hosts, launching, outcomes, settling
from melra.engine import granter, permits, task
from melra.engine.admission import admit
from melra.engine.prepared import PreparedRequest
from melra.log import lines, projections

SEEDS = range(6_000)
RULE = Breach.BROKEN_RULE


def _one_more_of(patch, *, is_rate):
    size = limits.LimitTerms.size

    def larger(terms, **which):
        return (its := size(terms, **which)) and its + (which["is_rate"] == is_rate)

    patch.setattr(limits.LimitTerms, "size", larger)


def one_call_too_many(patch):
    _one_more_of(patch, is_rate=False)


def one_run_too_many(patch):
    _one_more_of(patch, is_rate=False)


def one_start_too_many(patch):
    _one_more_of(patch, is_rate=True)


def a_timeout_frees_the_place(patch):
    returning = permits.Permits.returning
    patch.setattr(
        permits.Permits, "returning", lambda self, intent, _: returning(self, intent, None)
    )


def a_read_does_not_sync_its_start(patch):
    def unsynced(*arguments):
        admitted = admit(*arguments)
        admitted.proposal.synced &= admitted.attempt is None or admitted.attempt.is_change
        return admitted

    patch.setattr(task, "admit", unsynced)


def the_absent_pass_for_dead(patch):
    patch.setattr(granter, "ABSENCE_SECONDS", 0)


def the_dead_keep_their_places(patch):
    patch.setattr(granter.Granter, "_reclaim", lambda self: None)


def no_turn_is_called(patch):
    patch.setattr(lines.Lines, "next_turns", lambda self, most: [])


def an_ended_run_keeps_its_place(patch):
    follow = step.follow_holders

    def forgetful(state, records):
        return [each for each in follow(state, records) if each.taken_at is None]

    patch.setattr(step, "follow_holders", forgetful)


def a_cancelled_task_keeps_its_ticket(patch):
    follow = step.follow_holders
    patch.setattr(step, "follow_holders", lambda state, records: follow(state, ()))


def limits_are_asked_for_as_written(patch):
    patch.setattr(limits, "_order", lambda demand: 0)


def the_last_in_line_goes_first(patch):
    waiters = lines.Lines.waiters
    patch.setattr(lines.Lines, "waiters", lambda self, its, most: waiters(self, its, 9)[-most:])
    patch.setattr(lines.Lines, "waiters_ahead", lambda *arguments: 0)


def a_permit_row_drifts(patch):
    rows = projections._permit_rows

    def drifting(keys, state, *rest):
        return [row._replace(rank=state.sequence) for row in rows(keys, state, *rest)]

    patch.setattr(projections, "_permit_rows", drifting)


def a_delay_is_ignored(patch):
    def create(state, command, now):
        launch = command.run.launch
        return [replace(command.run, launch=launch and replace(launch, delay_ms=0))]

    patch.setitem(decide._RULES, cmd.CreateRun, create)


def a_timeout_is_ignored(patch):
    patch.setattr(launching, "expire", lambda *arguments: [])
    patch.setitem(decide._RULES, cmd.Expire, launching.expire)


def a_timeout_comes_early(patch):
    expire = launching.expire
    patch.setattr(launching, "expire", lambda state, command, now: expire(state, command, now + 99))


def retries_never_run_out(patch):
    def retry(state, task, *rest, **fields):
        task = replace(task, brief=replace(task.brief, max_retries=9))
        return settling.retry_or_end(state, task, *rest, **fields)

    patch.setattr(outcomes, "retry_or_end", retry)


def a_retry_does_not_wait(patch):
    def report(state, command, now):
        return outcomes.report_failure(state, replace(command, retry_after_ms=None), now)

    patch.setitem(decide._RULES, cmd.ReportFailure, report)


def a_retry_gets_a_new_key(patch):
    def retry(*arguments, **fields):
        first, *rest = settling.retry_or_end(*arguments, **fields)
        return [replace(first, same_call=False) if rest else first, *rest]

    patch.setattr(outcomes, "retry_or_end", retry)


def a_check_is_asked_once(patch):
    patch.setattr(PreparedRequest, "can_be_asked_again", False)


def any_host_is_believed(patch):
    patch.setattr(hosts, "distrust_remote_not_applied", lambda state, task, finding: finding)


def a_fence_is_ignored(patch):
    distrust = hosts.distrust_remote_not_applied

    def unfenced(state, task, finding):
        is_fenced = isinstance(finding, cmd.NotApplied) and finding.is_fenced
        return distrust(state, task, replace(finding, is_fenced=False) if is_fenced else finding)

    patch.setattr(hosts, "distrust_remote_not_applied", unfenced)


def retiring_is_ignored(patch):
    patch.setitem(decide._RULES, cmd.RetireHost, lambda *arguments: [])


PLANTED = {
    one_call_too_many: (RULE, "calls are in flight"),
    one_run_too_many: (RULE, "had the only place"),
    one_start_too_many: (RULE, "began in one window"),
    a_read_does_not_sync_its_start: (RULE, "began in one window"),
    a_timeout_frees_the_place: (RULE, "calls are in flight"),
    the_absent_pass_for_dead: (RULE, "calls are in flight"),
    the_dead_keep_their_places: (Breach.NO_EXIT, "nothing will wake it"),
    no_turn_is_called: (Breach.NO_EXIT, "nothing will wake it"),
    an_ended_run_keeps_its_place: (RULE, "a place is left"),
    a_cancelled_task_keeps_its_ticket: (RULE, "ended with a ticket"),
    limits_are_asked_for_as_written: (Breach.NO_EXIT, "nothing will wake it"),
    the_last_in_line_goes_first: (RULE, "out of its turn"),
    a_permit_row_drifts: (Breach.FAILED_REBUILD, "derived rows differ"),
    a_delay_is_ignored: (RULE, "before its delay"),
    a_timeout_is_ignored: (RULE, "after its run's timeout"),
    a_timeout_comes_early: (RULE, "timed out early"),
    retries_never_run_out: (RULE, "retried too often"),
    a_retry_does_not_wait: (RULE, "sooner than it asked"),
    a_retry_gets_a_new_key: (RULE, "with another key"),
    a_check_is_asked_once: (Breach.NO_EXIT, "not asked again"),
    any_host_is_believed: (Breach.FALSE_FAILURE, "landed or still may"),
    a_fence_is_ignored: (RULE, "though fenced"),
    retiring_is_ignored: (RULE, "waits for a retired host"),
}

# These take a second or more to show.
RARE = {
    a_read_does_not_sync_its_start,
    limits_are_asked_for_as_written,
    a_timeout_comes_early,
    retries_never_run_out,
    a_retry_does_not_wait,
    a_fence_is_ignored,
}
# Where a search was last seen to end, and so where it begins. A stale one costs only time.
SHOWN_BY = {a_timeout_frees_the_place: 622, retiring_is_ignored: 221}


def _histories_with_limits(first):
    for seed in (first, *SEEDS):
        if (program := draw_program(Choices(seed=seed))) and program.mixes:
            yield seed, play(seed)


@pytest.mark.parametrize(
    "plant",
    [pytest.param(each, marks=[pytest.mark.long] * (each in RARE)) for each in PLANTED],
    ids=lambda plant: plant.__name__,
)
def test_a_planted_fault_is_caught_in_a_history_that_is_sound_without_it(plant):
    breach, words = PLANTED[plant]
    with pytest.MonkeyPatch.context() as patch:
        plant(patch)
        histories = _histories_with_limits(SHOWN_BY.get(plant, 0))
        failures = ((seed, its.broken) for seed, its in histories if its.broken)
        seed = next(
            (seed for seed, it in failures if it.breach is breach and words in str(it)), None
        )
    assert seed is not None, "no history shows it"
    assert play(seed).broken is None
