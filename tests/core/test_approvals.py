"""An approval covers one exact operation, once, for a while."""

import pytest
from msgspec.structs import replace

from melra.core import commands as cmd
from melra.core import plan
from melra.core.due import Start
from melra.core.values import Decision, Ruling
from melra.errors import Refused
from tests.core.rig import ASK, CHANGE, READ, TTL_MS, Rig, assess, op, undo


@pytest.fixture
def rig():
    waiting = Rig(op("pay", ASK), op("other", ASK))
    waiting.start()
    return waiting


def redeem(rig, name):
    challenge = rig.task(name).challenge
    return rig.do(cmd.Redeem(challenge.id, challenge.phrase, "someone"))


def test_identical_operations_have_approvals_of_their_own(rig):
    assert rig.task("pay").challenge.id != rig.task("other").challenge.id
    redeem(rig, "pay")
    rig.start()
    assert rig.nodes == {"pay": "running", "other": "awaiting_approval"}
    assert redeem(rig, "pay") == []


def test_a_wrong_id_or_phrase_is_refused_by_name(rig):
    challenge = rig.task("pay").challenge
    with pytest.raises(Refused, match="approval_id_mismatch"):
        rig.do(cmd.Redeem("other", challenge.phrase, "someone"))
    with pytest.raises(Refused, match="approval_phrase_mismatch"):
        rig.do(cmd.Redeem(challenge.id, "APPROVE é", "someone"))


def test_an_expired_challenge_is_refused_and_replaced(rig):
    task, old = rig.task("pay"), rig.task("pay").challenge
    review = cmd.Review(task.id, task.assessment, TTL_MS)
    assert rig.do(review) == []
    rig.now += TTL_MS
    with pytest.raises(Refused, match="approval_expired"):
        redeem(rig, "pay")
    rig.do(review)
    assert task.challenge.id != old.id
    assert redeem(rig, "pay")


def test_a_phrase_expires_before_dispatch_and_an_operators_decision_does_not(rig):
    redeem(rig, "pay")
    rig.approve("other")
    rig.now += 100 * TTL_MS
    rig.start()
    assert rig.nodes == {"pay": "awaiting_approval", "other": "running"}


def test_an_approval_does_not_cover_an_operation_that_resolves_differently(rig):
    rig.approve("pay")
    (work,) = rig.due(Start)
    assert not rig.admit(work, replace(assess(ASK), digest="e" * 64))
    assert rig.task("pay").challenge.phrase == "APPROVE eeeeeeeeeeee"


def test_an_operator_cannot_approve_what_has_changed_since_it_was_shown(rig):
    with pytest.raises(Refused, match="has changed"):
        rig.do(cmd.Approve(rig.task("pay").id, "e" * 64, "someone"))


def test_a_rejection_fails_its_node_and_withdraws_the_other_challenges(rig):
    rig.do(cmd.Reject(rig.task("pay").id, "someone", "too much"))
    assert (rig.status, rig.nodes) == ("failed", {"pay": "failed", "other": "cancelled"})
    assert "too much" in rig.state.run.error.message


def test_an_approval_node_asks_even_for_what_policy_allows_and_runs_nothing_itself():
    rig = Rig(plan.Gate("gate", (), "pay"), op("pay", CHANGE, "gate", gate="gate"))
    rig.start()
    assert rig.nodes == {"gate": "awaiting_approval", "pay": "pending"}
    rig.approve("pay")
    assert rig.nodes == {"gate": "verified_complete", "pay": "ready"}
    assert rig.task("pay").attempts == 0
    rig.complete("pay")
    assert (rig.status, len(rig.state.tasks)) == ("verified_complete", 1)


def test_rejecting_an_operation_after_its_approval_node_has_passed_fails_the_run():
    rig = Rig(op("slow"), plan.Gate("gate", (), "pay"), op("pay", ASK, "gate", "slow", gate="gate"))
    rig.start()
    rig.approve("pay")
    rig.do(cmd.Reject(rig.task("pay").id, "someone"))
    rig.finish("slow")
    assert (rig.status, rig.task("pay").attempts) == ("failed", 0)


def test_a_rejection_between_two_attempts_takes_the_approval_back_for_good():
    asks = replace(assess(READ), decision=Decision(Ruling.CONFIRM, "because", "1"))
    rig = Rig(op("book"), op("pay", CHANGE, "book"), undo("book", READ))
    rig.complete("book")
    rig.start()
    rig.fail("pay")
    assert rig.admit(*rig.due(Start), asks, consent=True)
    rig.fail("undo-book")
    rig.reject("undo-book")
    rig.resolve("undo-book", "not-applied")
    assert not rig.admit(*rig.due(Start), asks)
    assert rig.status == "awaiting_approval"
