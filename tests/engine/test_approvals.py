"""An approval covers one task, for a while."""

from tests.engine.harness import DONE, clock_moved
from tests.support.documents import effect, node, typed, write
from tests.support.machine import last_task, phrase_for, statuses


def waiting(machine, *nodes):
    run = machine.melra("workflow", "resume", machine.plan(*nodes), exit=3)
    return run, ("workflow", "resume", run["id"])


def test_identical_requests_each_need_their_own_approval(machine):
    run, resume = waiting(machine, node("a", effect("x")), node("b", effect("x")))
    for _ in range(2):
        after = machine.melra(*resume, "--approval", phrase_for(run["nodes"]["a"]), exit=3)
        assert statuses(after) == {"a": DONE, "b": "awaiting_approval"}
    assert machine.ledger == ["x"]


def test_an_old_approval_does_not_cover_the_next_turn_of_a_loop(machine):
    run, resume = waiting(machine, typed("a", "bounded_loop", body=[effect("a")], maxIterations=2))
    for _ in range(2):
        machine.melra(*resume, "--approval", phrase_for(run["nodes"]["a"]), exit=3)
    assert machine.ledger == ["a"]


def test_one_bad_approval_means_that_none_is_recorded(machine):
    run, resume = waiting(machine, node("a", effect("a")), node("b", effect("b")))
    good = ("--approval", phrase_for(run["nodes"]["a"]))
    wrong = (
        f"{run['nodes']['b']['approval']['approvalId']}:{run['nodes']['a']['approval']['phrase']}"
    )
    assert machine.code(*resume, *good, "--approval", wrong) == "approval_phrase_mismatch"
    assert machine.code(*resume, *good, "--approval", "nobody:APPROVE") == "approval_id_mismatch"
    assert machine.inspect(run["id"]) == run


def test_an_expired_challenge_is_refused_and_then_replaced(machine):
    run, resume = waiting(machine, node("a", effect("a")))
    old = phrase_for(run["nodes"]["a"])
    with clock_moved(hours=1):
        assert machine.code(*resume, "--approval", old) == "approval_expired"
        new = phrase_for(machine.melra(*resume, exit=3)["nodes"]["a"])
        assert machine.code(*resume, "--approval", old) == "approval_id_mismatch"
        assert machine.ledger == []
        machine.melra(*resume, "--approval", new)
    assert machine.ledger == ["a"]


def test_an_operators_approval_executes_nothing_and_does_not_expire(machine):
    run, resume = waiting(machine, node("a", effect("a")))
    machine.melra("approve", last_task(run, "a"))
    assert machine.ledger == []
    with clock_moved(hours=48):
        machine.melra(*resume)
    assert machine.ledger == ["a"]


def test_a_phrase_collected_early_is_asked_for_again_if_it_expires_before_its_turn(machine):
    run, resume = waiting(
        machine,
        typed("gate", "approval", forNodeId="a"),
        typed("ask", "human_input", "gate", prompt="Well?"),
        node("a", effect("a"), "ask"),
    )
    machine.melra(*resume, "--approval", phrase_for(run["nodes"]["gate"]), exit=4)
    with clock_moved(hours=1):
        run = machine.melra(*resume, "--input", "ask=yes", exit=3)
        assert machine.ledger == []
        machine.melra(*resume, "--approval", phrase_for(run["nodes"]["a"]))
    assert machine.ledger == ["a"]


def test_an_approval_is_void_once_its_path_leads_elsewhere(machine):
    (link := machine.work / "link").symlink_to("first")
    run, resume = waiting(machine, node("a", write("link")))
    machine.melra("approve", last_task(run, "a"))
    link.unlink()
    link.symlink_to("second")
    machine.melra(*resume, exit=3)
    assert not (machine.work / "second").exists()


def test_yes_is_recorded_as_such_and_does_not_outlive_its_command(machine):
    run_id = machine.plan(node("a", effect("a")), node("b", effect("b"), "a"))
    machine.melra("workflow", "advance", run_id, "--yes")
    run = machine.melra("workflow", "resume", run_id, exit=3)
    assert "yes" in machine.report(run, "a")["receipts"][0]["approval"]["via"]
    assert machine.ledger == ["a"]
