"""`for`: a bad item fails alone, and a retry sends what has not landed."""

import json
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from melra.core import packing
from melra.log.opening import Location, open_journal
from tests.http.provider import Provider, hang_up, reply
from tests.steps.conftest import StepsMachine
from tests.support.machine import statuses, until


class Import:
    """A server that takes a row only if its `mail` has an @."""

    def __init__(self, machine, provider):
        self.machine, self.landed = machine, []
        self.url = provider.on("POST /users", self.answer)

    def answer(self, call):
        row = json.loads(call.body)
        if row["mail"] == "lost":
            return hang_up(call)
        status = 201 if "@" in row["mail"] else 422 if row["mail"] else 400
        self.landed += [f"{row['id']} {row['mail']}"] * (status == 201)
        return reply(status)(call)

    def save(self, *rows):
        (self.machine.work / "users.csv").write_text("\n".join(["id,mail", *rows]))

    def run(self, *rows, key=", key: id", more="", exit=2):
        self.save(*rows)
        step = f"- id: users\n  for: {{csv: users.csv{key}}}\n  post: {self.url}\n  {more}\n"
        then = "  json: ${{ item }}\n- {id: after, write: after, content: x}"
        return self.machine.steps(step + then, exit=exit)

    def retry(self, *rows, exit=0):
        self.save(*rows)
        self.landed.clear()
        return self.machine.retry(exit=exit)


@pytest.fixture
def users(machine, provider):
    return Import(machine, provider)


@pytest.mark.both_stores
def test_failures_are_counted_by_cause_and_stop_the_next_step(users, machine):
    run = users.run("1,a@", "2,bad", "3,", "a-long-key,bad", "5,e@")
    assert users.landed == ["1 a@", "5 e@"]
    assert statuses(run) == {"users": "failed", "after": "pending"}
    assert run["nodes"]["users"]["failures"] == [
        {"error": "http_status: the server answered 422", "items": ["2", "a-long-key"]},
        {"error": "http_status: the server answered 400", "items": ["3"]},
    ]
    assert "3 of 5 items failed" in run["error"]
    shown = json.dumps(machine.inspect("r"))
    assert "a-long-key" not in shown
    assert "422 (2, line 5)" in shown

    run = users.retry("6,new@", "5,changed@", "a-long-key,d@", "2,b@", "1,a@")
    assert users.landed == ["2 b@", "a-long-key d@", "6 new@"]
    assert (run["nodes"]["users"]["items"], run["nodes"]["users"]["iterations"]) == (5, 5)


def test_a_row_that_was_dropped_can_come_back(users):
    users.run("1,a@", "2,bad", "3,bad")
    users.retry("1,a@", "3,still", exit=2)
    users.retry("1,a@", "2,b@", "3,c@")
    assert users.landed == ["3 c@", "2 b@"]


def test_a_file_with_only_the_mended_rows_will_do(users):
    users.run("1,a@", "2,bad")
    users.retry("2,b@")
    assert users.landed == ["2 b@"]


@pytest.mark.parametrize("key", [", key: id", ""])
def test_a_landed_row_that_looks_new_is_not_sent_again(users, key):
    users.run("007,a@", "2,bad", key=key)
    run = users.retry("7,a@", "2,b@", exit=2)
    assert "table_changed" in run["error"]
    assert users.landed == []
    users.retry("007,a@", "2,b@")
    assert users.landed == ["2 b@"]


def test_with_no_key_equal_rows_are_counted(users):
    run = users.run("1,a@", "2,bad", "1,a@", key="")
    assert run["nodes"]["users"]["failures"][0]["items"] == ["line 3"]
    users.retry("1,a@", "1,a@", "1,a@", "2,b@")
    assert users.landed == ["1 a@", "2 b@"]


@pytest.mark.parametrize("more", ["", "onFailure: continue"])
def test_a_retry_that_cannot_read_its_table_can_be_made_again(users, more):
    users.run("1,a@", "2,bad", more=more)
    run = users.retry("1,a@", "1,b@", exit=2)
    assert "line 3 has the same 'id' as line 2" in run["nodes"]["users"]["error"]
    users.retry("1,a@", "2,b@")
    assert users.landed == ["2 b@"]


@pytest.mark.parametrize(
    ("key", "rows", "said"),
    [("ID", ["1,a@"], "Did you mean 'id'?"), ("id", ["1,a@", ",b@"], "line 3 needs text")],
)
def test_a_bad_key_is_found_before_anything_is_sent(users, key, rows, said):
    assert said in users.run(*rows, key=f", key: {key}")["error"]
    assert users.landed == []


def test_a_few_items_in_doubt_do_not_stop_the_rest_but_an_outage_does(users, provider, machine):
    machine.policy(circuitBreaker={"threshold": 0})
    run = users.run("1,lost", "2,b@", *(f"{n},lost" for n in range(3, 30)))
    assert (run["status"], users.landed) == ("recovery_required", ["2 b@"])
    assert provider.count("POST") == 12


def test_a_fork_keeps_the_rows_of_its_source(users, machine):
    users.run("1,a@", "2,bad", "9,bad")
    users.retry("2,b@", "1,a@")
    users.save("3,c@")
    machine.melra("workflow", "fork", "r", "--at", "users", "--id", "f")
    machine.melra("workflow", "advance", "f", "--yes")
    machine.resume("f")
    assert users.landed == ["2 b@"]


def test_a_table_is_read_under_the_policy(machine):
    path = machine.file("- {for: {lines: ../policy.json}, run: 'echo ${{ item }}'}")
    assert "steps[0].for: path_outside_workspace" in machine.error("workflow", "validate", path)
    run = machine.steps(
        """
        - {id: name, run: echo -n /etc/hostname}
        - {for: {lines: "${{ steps.name.result.stdout }}"}, run: "echo ${{ item }}"}
        """,
        exit=2,
    )
    assert "path_outside_workspace" in run["error"]


def test_an_items_steps_read_each_other_are_guarded_and_are_undone_in_each_item(machine):
    run = machine.steps(
        """
        - id: all
          for: [a, b, 3.10]
          when: item != 'b'
          steps:
            - id: name
              run: echo -n ${{ item }}${{ index }}
            - run: python3 effect.py only-${{ item }} 0
              when: item == 'a'
              undo: python3 effect.py undo-only-${{ item }} 0
            - run: python3 effect.py ${{ steps.name.result.stdout }} 0
              undo: python3 effect.py undo-${{ steps.name.result.stdout }} 0
        - run: python3 effect.py last 1
        """,
        exit=2,
    )
    assert statuses(run)["all"] == "verified_complete"
    done, undone = ["only-a", "a0", "3.102", "last"], ["undo-3.102", "undo-a0", "undo-only-a"]
    assert machine.ledger == done + undone


def test_an_undo_reads_its_own_items_result_and_spares_items_that_were_refused(machine, provider):
    url = provider.on("POST /things", reply(201, {"id": 7}), reply(422), reply(201, {"id": 9}))
    for number in (7, 9):
        provider.on(f"DELETE /things/{number}", reply(204))
    machine.steps(
        f"""
        - id: made
          for: [a, b, c]
          post: {url}
          undo: {{delete: "{url}/${{{{ steps.made.result.json.id }}}}"}}
        """,
        exit=2,
    )
    assert [call.path for call in provider.calls[3:]] == ["/things/9", "/things/7"]


def test_items_are_undone_as_many_at_a_time_as_they_were_done(machine):
    machine.plan_steps(
        """
        - for: [a, b, c]
          concurrency: 2
          run: python3 effect.py ${{ item }} 0
          undo: python3 effect.py undo-${{ item }} 0 hold
        - run: python3 effect.py last 1
        """
    )
    process = machine.start("r", "undo-c")
    until(lambda: len(machine.ledger) == 6)
    machine.release("undo-c")
    until(lambda: len(machine.ledger) == 7)
    machine.release("undo-a", "undo-b")
    assert process.wait() == 2
    assert machine.inspect("r")["status"] == "failed"


def test_each_file_of_a_batch_is_restored(machine):
    for name in "ab":
        (machine.work / f"{name}.txt").write_text(name)
    machine.steps(
        """
        - {for: {glob: "*.txt"}, write: "${{ item }}", content: new, undo: restore}
        - run: python3 effect.py last 1
        """,
        exit=2,
    )
    assert [(machine.work / f"{name}.txt").read_text() for name in "ab"] == ["a", "b"]


def test_commands_that_fell_short_go_again_only_when_that_is_asked_for(machine):
    table = machine.work / "rows.csv"
    table.write_text("name,code\na,1\nb,0\nc,1\n")
    step = "- id: rows\n  for: {csv: rows.csv, key: name}\n  "
    run = machine.steps(step + "run: python3 effect.py ${{ item.name }} ${{ item.code }}", exit=2)
    assert run["next"][-1]["command"].endswith("--repeat rows")
    table.write_text("name,code\na,0\nb,0\nc,0\n")
    machine.retry(exit=2)
    assert machine.ledger == ["a", "b", "c"]
    machine.retry("--repeat", "rows")
    assert machine.ledger == ["a", "b", "c", "a", "c"]


def test_one_that_is_not_to_finish_stops_at_a_failure_and_goes_on_in_order(users):
    users.run("1,a@", "2,bad", "3,c@", "4,d@", more="finish: false")
    assert users.landed == ["1 a@"]
    users.retry("2,b@", "4,d@", "3,changed@")
    assert users.landed == ["2 b@", "4 d@", "3 changed@"]


def test_a_row_that_is_put_before_the_one_that_failed_goes_first(users):
    users.run("1,a@", "3,bad", more="finish: false")
    users.retry("1,a@", "2,b@", "3,bad", exit=2)
    assert users.landed == ["2 b@"]


def test_a_mistyped_column_is_found_before_anything_is_sent_and_a_skip_is_counted(users, machine):
    run = users.run("1,a@", more="when: item.Mail == 'a@'")
    assert "Did you mean 'mail'?" in run["error"]
    steps = "- {id: a, for: [a, b, c], when: item == 'a', run: echo}"
    node = machine.melra("workflow", "run", machine.file(steps))["nodes"]["a"]
    assert (node["items"], node["iterations"], node["skipped"]) == (3, 1, 2)


def test_a_mended_row_is_not_mixed_with_the_old_one(machine, provider):
    for name in ("typo", "bo"):
        provider.on(f"GET /accounts/{name}", reply(200, {"of": name}))
        for method in ("POST", "DELETE"):
            provider.on(f"{method} /users/{name}", reply(200))
    provider.on("POST /pay", reply(422), reply(201))
    (table := machine.work / "rows.csv").write_text("id,name\n1,typo\n")
    machine.steps(
        f"""
        - for: {{csv: rows.csv, key: id}}
          onFailure: continue
          steps:
            - post: &user {provider.url}/users/${{{{ item.name }}}}
              undo: {{delete: *user}}
            - {{id: account, get: "{provider.url}/accounts/${{{{ item.name }}}}"}}
            - {{post: "{provider.url}/pay", json: "${{{{ steps.account.result.json }}}}"}}
        - {{run: python3 effect.py last 1, when: steps.steps.status != 'failed'}}
        """,
        exit=2,
    )
    table.write_text("id,name\n1,bo\n")
    provider.calls.clear()
    machine.retry(exit=2)
    assert [(call.command, call.path, call.body) for call in provider.calls] == [
        ("GET", "/accounts/bo", b""),
        ("POST", "/pay", b'{"of":"bo"}'),
        ("DELETE", "/users/typo", b""),
    ]


@pytest.mark.parametrize("key", [", key: id", ""])
def test_a_mended_row_has_its_own_file_saved(machine, key):
    (machine.work / "precious").write_text("old")
    (table := machine.work / "rows.jsonl").write_text('{"id": 1, "file": "new"}')
    machine.steps(
        f"""
        - id: rows
          for: {{jsonl: rows.jsonl{key}}}
          onFailure: continue
          write: ${{{{ item.file }}}}
          content: ${{{{ item.text }}}}
          undo: restore
        - {{run: python3 effect.py last 1, when: steps.rows.status != 'failed'}}
        """,
        exit=2,
    )
    table.write_text('{"id": 1, "file": "precious", "text": "new"}')
    machine.retry(exit=2)
    assert (machine.ledger, (machine.work / "precious").read_text()) == (["last"], "old")


def test_a_rate_is_a_limit_that_the_store_knows(machine):
    machine.steps("- {id: each, for: [a], run: 'echo ${{ item }}', rate: 100/15m}")
    assert "flow:each" in json.dumps(machine.melra("limits"))


def test_a_large_batch_is_packed_and_reads_as_a_small_one_does(users, machine, monkeypatch):
    def observed():
        run = machine.inspect("r", "--reveal")
        return run, [machine.melra("inspect", each) for each in run["nodes"]["users"]["taskIds"]]

    monkeypatch.setattr(packing, "MIN_ITEMS", 2)
    users.run("1,a@", "2,bad", "3,c@")
    users.retry("1,a@", "2,b@", "3,c@")
    with closing(open_journal(Location(machine.home))) as journal:
        tasks = journal.stream("r").state.tasks.values()
    assert [type(task) for task in tasks][:4] == [packing.PackedTask] * 4
    as_packed = observed()
    assert machine.melra("log", "verify")["ok"]
    monkeypatch.undo()
    assert observed() == as_packed


ROWS = st.dictionaries(st.sampled_from("abcde"), st.sampled_from(["bad", "x@", "y@"]), min_size=1)


@settings(max_examples=25)
@given(st.lists(ROWS, min_size=2, max_size=4), st.booleans())
def test_however_a_table_is_mended_no_key_lands_twice_and_none_is_left_out(
    tmp_path_factory, readings, finishes
):
    machine, provider = StepsMachine(tmp_path_factory.mktemp("mended")), Provider()
    with closing(machine), closing(provider):
        users, first = Import(machine, provider), readings[0] | {"z": "bad"}
        users.run(*map(",".join, first.items()), more=f"finish: {finishes}")
        for rows in readings[1:]:
            users.save(*map(",".join, rows.items()))
            done = machine.call("workflow", "retry", "r", "--yes")
            keys = [each.split()[0] for each in users.landed]
            assert len(keys) == len(set(keys))
            if done.returncode == 0:
                assert set(rows) <= set(keys)
                break
            if finishes and "table_changed" not in done.stdout:
                assert {key for key, mail in rows.items() if mail != "bad"} <= set(keys)
