"""A crash test of children, messages, new histories and forks."""

import pytest

import melra
from melra.testing import crash_test
from tests.testing import families
from tests.testing.test_crash_test import found, workspace  # noqa: F401

GIVEN = {"answers": {"which": "x"}, "messages": [("thanks", 1), ("thanks", 2)]}


@pytest.mark.parametrize("most", [6, pytest.param(200, marks=pytest.mark.long)])
def test_children_get_approvals_answers_and_messages_and_their_sleeps_are_skipped(most):
    report = crash_test(families.office, real_effects=True, max_points=most, **GIVEN)
    assert (report.status, report.findings, report.not_compared) == ("verified_complete", [], [])
    assert report.completed == report.crash_points >= min(most, 60)


def test_a_fault_in_a_later_history_of_a_child_is_named_for_where_it_is():
    report = crash_test(families.delegates, "appends", real_effects=True, max_points=2)
    assert found(report) == [("not_repeatable", place := "twice#1 > history 2 > appends#1")]
    assert report.findings[0].crash_point == f"after dispatch in {place}"


def test_a_child_that_parks_is_counted_though_its_parent_has_ended():
    report = crash_test(families.delegates, "unchecked", real_effects=True, max_points=2)
    assert (report.parked, report.findings) == (1, [])
    assert [park.node for park in report.parks] == ["twice#1 > history 2 > unchecked#1"]


def test_a_childs_faulty_body_is_blamed_and_not_its_parents():
    report = crash_test(families.backs_a_gambler, real_effects=True, max_points=2)
    assert found(report) == [("body_not_deterministic", "the body of gambler#1")]


@pytest.mark.parametrize("most", [3, pytest.param(200, marks=pytest.mark.long)])
def test_a_run_that_continues_for_ever_is_tested_in_its_first_histories(most):
    report = crash_test(families.ticks, real_effects=True, max_points=most)
    assert (report.status, report.findings) == ("continued", [])
    assert report.completed == report.crash_points >= min(most, 100)


@pytest.mark.long
def test_children_take_turns_in_a_limit():
    report = crash_test(families.queues, real_effects=True)
    assert (report.findings, report.completed) == ([], report.crash_points)


@pytest.mark.parametrize(
    ("repeat", "findings"), [([], []), (["appends#1"], [("not_repeatable", "appends#1")])]
)
def test_a_fork_is_killed_and_only_what_it_does_itself_can_go_wrong(repeat, findings):
    options = {"fork_at": "rate#1", "repeat": repeat, "max_points": 3}
    report = crash_test(families.prices, real_effects=True, **options)
    assert (found(report), report.completed) == (findings, 3)


@pytest.mark.parametrize(
    ("options", "code", "says"),
    [
        ({}, "crashtest_run_waits", "messages="),
        ({"messages": [("paid", 1), ("payd", 2)]}, "crashtest_message_unused", "'payd'"),
        ({"messages": {"paid": 1}}, "option_invalid", "[('paid', 42)]"),
        ({"messages": [("paid", 1)], "fork_at": "x"}, "node_not_found", "melra.receive#1"),
        ({"repeat": ["x"]}, "option_invalid", "fork_at="),
        ({"fork_at": "x", "repeat": "x"}, "option_invalid", "a list of ids"),
    ],
)
def test_what_cannot_be_tested_is_refused_with_the_remedy(options, code, says):
    with pytest.raises(melra.MelraError) as refused:
        crash_test(families.listens, real_effects=True, **options)
    assert (refused.value.code, says in refused.value.message) == (code, True)
