"""Steps run in order, stop at a failure, and are undone."""

import pytest

from tests.http.provider import reply
from tests.support.machine import statuses, until


def test_a_failure_stops_what_is_below_and_undoes_what_is_above_last_first(machine):
    (machine.work / "kept").write_text("before")
    machine.steps(
        """
        - {run: python3 effect.py a 0, undo: python3 effect.py undo-a 0}
        - {write: kept, content: after, undo: restore}
        - {write: new, content: after, undo: restore}
        - {run: python3 effect.py b 1, undo: {run: python3 effect.py undo-b 0}}
        - {run: python3 effect.py c 0, undo: python3 effect.py undo-c 0}
        """,
        exit=2,
    )
    assert machine.ledger == ["a", "b", "undo-b", "undo-a"]
    assert (machine.work / "kept").read_text() == "before"
    assert not (machine.work / "new").exists()


@pytest.mark.parametrize("code", [0, 1])
def test_what_was_there_before_a_step_is_not_undone(machine, code):
    (machine.work / "tag").touch()
    machine.steps(
        f"""
        - {{run: python3 effect.py a {code}, check: ls tag, undo: python3 effect.py undo 0}}
        - read: missing
        """,
        exit=2,
    )
    assert machine.ledger == ["a"]


@pytest.mark.parametrize(("code", "undone"), [(0, ["undo"]), (1, [])])
def test_only_a_failed_steps_undo_is_spared_by_its_own_check(machine, code, undone):
    run = machine.steps(
        f"""
        - run: python3 effect.py a {code}
          undo: {{run: python3 effect.py undo 0, check: ls effect.py}}
        - read: missing
        """,
        exit=2,
    )
    assert (run["status"], machine.ledger) == ("failed", ["a", *undone])


def test_a_file_that_cannot_be_saved_is_not_written(machine):
    machine.policy(maxFileBytes=20)
    machine.env["TOKEN"] = "opensesame"
    files = {"large": "x" * 21, "secret": "T=opensesame", "small": "old"}
    for name, text in files.items():
        (machine.work / name).write_text(text)
    machine.steps(
        """
        - {write: large, content: new, undo: restore, onFailure: continue}
        - {write: secret, content: new, undo: restore, onFailure: continue}
        - {write: small, content: new, undo: restore, creates: small}
        - run: python3 effect.py last 1
        """,
        head="secrets: [TOKEN]",
        exit=2,
    )
    assert (machine.inspect("r")["status"], machine.ledger) == ("failed", ["last"])
    assert {name: (machine.work / name).read_text() for name in files} == files


def test_output_goes_into_a_url_only_without_its_line_end(machine, provider):
    steps = f"- {{id: a, run: echo 7}}\n- get: {provider.url}/${{{{ steps.a.result.stdout }}}}"
    assert "use trim()" in machine.steps(steps, exit=2)["error"]
    assert provider.calls == []


def test_a_step_that_is_skipped_or_may_fail_takes_no_other_with_it(machine):
    run = machine.steps(
        """
        - {id: never, run: python3 effect.py never 0, when: false}
        - {id: shaky, run: python3 effect.py shaky 1, onFailure: continue}
        - run: python3 effect.py next 0
        - run: python3 effect.py ${{ steps.never.result.stdout || 'fallback' }} 0
          when: steps.shaky.status == 'failed'
        """,
        exit=2,
    )
    assert machine.ledger == ["shaky", "next", "fallback"]
    assert run["status"] == "partially_complete"


def test_parallel_steps_run_together_and_the_next_waits_for_all(machine):
    machine.plan_steps(
        """
        - parallel:
            - run: python3 effect.py a 0 hold
            - steps: [{run: python3 effect.py b 0 hold}, {run: python3 effect.py c 0}]
        - run: python3 effect.py last 0
        """
    )
    process = machine.start("r", "a", "b")
    machine.release("b")
    until(lambda: "c" in machine.ledger)
    assert "last" not in machine.ledger
    machine.release("a")
    assert process.wait() == 0
    assert machine.ledger[2:] == ["c", "last"]


def test_a_group_is_skipped_whole_and_stops_at_its_own_failure(machine):
    machine.steps(
        """
        - when: false
          steps:
            - parallel: [{run: python3 effect.py x 0}]
            - run: python3 effect.py y 0
        - onFailure: continue
          steps:
            - {run: python3 effect.py skipped 0, when: false}
            - {run: python3 effect.py shaky 1, onFailure: continue}
            - steps: [{run: python3 effect.py a 0}, {run: python3 effect.py b 1}]
            - run: python3 effect.py c 0
            - run: python3 effect.py d 0
        - run: python3 effect.py last 0
        """,
        exit=2,
    )
    assert machine.ledger == ["shaky", "a", "b", "last"]


def test_a_groups_undo_comes_after_those_of_its_steps(machine):
    machine.steps(
        """
        - undo: python3 effect.py undo-group 0
          steps:
            - {run: python3 effect.py a 0, undo: python3 effect.py undo-a 0}
            - run: python3 effect.py b 1
        """,
        exit=2,
    )
    assert machine.ledger == ["a", "b", "undo-a", "undo-group"]


def test_a_reply_is_read_as_json(machine, provider):
    url = provider.on("POST /things", reply(201, {"id": 7}))
    provider.on("PUT /things/7", reply(200, b"no json"))
    run = machine.steps(
        f"""
        - {{id: made, post: "{url}", json: {{size: 1}}}}
        - id: put
          put: {url}/${{{{ steps.made.result.json.id }}}}
          body: 007
        """,
        head="outputs: {id: steps.made.result.json.id, none: steps.put.result.json}",
    )
    assert run["outputs"] == {"id": 7, "none": None}
    assert [call.body for call in provider.calls] == [b'{"size":1}', b"007"]


@pytest.mark.both_stores
@pytest.mark.parametrize("is_early", [False, True])
def test_a_run_asks_sleeps_and_receives(machine, is_early):
    steps = """
        - {id: go, ask: Go?, choices: [yes, no], timeout: 1d}
        - sleep: ${{ inputs.wait }}ms
        - {id: paid, receive: paid}
        """
    head = """
        inputs: {wait: {default: 1}}
        outputs: {both: "[steps.go.result.value, steps.paid.result.value.sum]"}
        """
    machine.steps(steps, head=head, exit=4)
    assert "send one of: paid" in machine.error("workflow", "send", "r", "payd", "1")
    if not is_early:
        waiting = machine.resume("r", "--input", "go=yes", exit=4)
        assert statuses(waiting)["paid"] == "awaiting_input"
    machine.melra("workflow", "send", "r", "paid", '{"sum": 5}', "--as-json")
    assert machine.resume("r", "--input", "go=yes")["outputs"] == {"both": ["yes", 5]}
    assert "workflow_closed" in machine.error("workflow", "send", "r", "paid", "1")
    machine.melra("workflow", "fork", "r", "--at", "paid", "--id", "f")
    assert machine.resume("f")["outputs"] == {"both": ["yes", 5]}


def test_approval_is_asked_for_whatever_the_policy_waives(machine):
    machine.policy(preapproved=[{"capability": "*", "target": "*"}])
    path = machine.file(
        """
        - run: python3 effect.py a 0
        - {run: python3 effect.py b 0, approval: true}
        """
    )
    machine.melra("workflow", "run", path, exit=3)
    assert machine.ledger == ["a"]
