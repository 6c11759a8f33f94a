"""What a person is shown of a step with `for`: in the plan, while it runs, and afterwards."""

import re
from textwrap import dedent

import pytest

from tests.cli.test_one_approval import FIRST, REST

BUILD = """python3 -S -c "open('new.html', 'w')\""""


@pytest.fixture
def flow(cli):
    cli.policy(sandbox="off")
    (cli.work / "u.csv").write_text("id,Full Name,active\nada,Ada L,true\nbo,Bo D,false\n")

    def save(steps, head=""):
        (path := cli.root / "flow.yaml").write_text(f"name: flow\n{head}\nsteps:\n{dedent(steps)}")
        return str(path)

    return save


@pytest.fixture
def run(flow, terminal):
    return lambda steps, *flags: terminal(
        "workflow", "run", flow(steps), "--id", "r", *flags, columns=160
    )


@pytest.fixture
def changes(cli, flow):
    return lambda steps: cli.melra("workflow", "run", flow(steps), "--dry-run")["changes"]


def test_files_that_a_build_will_make_are_in_the_plan_and_asked_about_then(cli, run):
    screen = run(f"""
        - id: build
          run: {BUILD}
        - id: copy
          for: {{glob: "*.html"}}
          write: ${{{{ item }}}}.sent
          content: x
          undo: restore
    """)
    page = screen.answer(FIRST, "y")
    assert page.count("when its items are known, since build may change them") == 2
    assert "undo: restore" in page
    assert "problem" not in page
    assert "write new.html.sent" in screen.answer(REST, "y")
    screen.finish()
    assert (cli.work / "new.html.sent").exists()


@pytest.mark.parametrize(
    ("earlier", "table", "asked"),
    [
        (f"run: {BUILD}", "glob: '*.csv'", "when_known"),
        ("write: ./u.csv\n  content: x", "csv: u.csv", "when_known"),
        ("write: v.csv\n  content: x", "glob: '*.csv'", "when_known"),
        ("write: u.csv.old\n  content: x", "csv: u.csv", "now"),
        ("run: ls", "csv: u.csv", "now"),
        ("run: ls", "glob: '*.none'", "when_known"),
    ],
)
def test_a_table_is_known_unless_it_may_change_or_is_empty(changes, earlier, table, asked):
    steps = f"- {earlier}\n- id: each\n  for: {{{table}}}\n  write: out\n  content: x"
    assert [it["asked"] for it in changes(steps) if it["node"] == "each"] == [asked]


@pytest.mark.parametrize(
    ("step", "fault"),
    [
        ("for: {csv: u.csv, key: ID}\n  run: echo a", "has no 'ID'"),
        ("for: {csv: u.csv}\n  write: ${{ item.di }}\n  content: x", "'di'"),
        ("for: [{a: x}]\n  write: ${{ item.b }}\n  content: x", "item 0: expression_failed"),
        ("for: [{a: x}]\n  run: echo ${{ item.b }}", "item 0: expression_failed"),
        ("for: [{a: x}]\n  when: item.a\n  write: a\n  content: x", "compare it with =="),
    ],
)
def test_the_plan_has_an_error_that_it_has_met(changes, step, fault):
    (change,) = changes(f"- {step}")
    assert fault in change["fault"]


def test_a_groups_plan_names_its_steps_and_counts_only_the_rows_that_are_wanted(run):
    steps = """
        - id: people
          for: {csv: u.csv, key: id}
          steps:
            - id: account
              when: item.active == 'true'
              post: http://127.0.0.1:1/a
              json: {name: '${{ item."Full Name" }}'}
              undo: {delete: http://127.0.0.1:1/a}
            - id: mail
              post: http://127.0.0.1:1/b
              json: {n: "${{ from_json(item.id) }}"}
            - id: nobody
              when: item.active == 'True'
              post: http://127.0.0.1:1/c
    """
    page = run(steps, "--dry-run").finish()
    account, mail, nobody = re.split(r"[+✗✓] people: (?:account|mail|nobody)", page)[1:]
    assert '{"name": "${{ item."Full Name" }}"}' in account
    assert "undo: DELETE" in account
    assert account.count("for 1 of 2 items") == 2
    assert "for now: ada: expression_failed" in mail
    assert "for 0 of 2 items" in nobody
    assert "To approve: 3 changes and 1 undo.\nAs things stand, there is a problem in 1" in page


def test_an_item_whose_check_runs_another_program_is_asked_about_again(cli, run):
    screen = run("""
        - for: [echo, echo, echo, git]
          run: python3 -S effect.py i${{ index }} 0
          check: ["${{ item }}", init, -q, made]
    """)
    assert "check: git" not in screen.answer(FIRST, "y")
    assert "check: git init -q made" in screen.answer(REST, "n")
    screen.finish(exit=3)
    assert cli.ledger == ["i0", "i1", "i2"]
    assert not (cli.work / "made").exists()


def test_items_in_doubt_are_named_by_cause_with_one_set_of_commands(cli, run):
    steps = """
        - id: each
          for: {csv: u.csv, key: id}
          run: python3 -S -c "import signal; signal.pause()"
          timeout: 50ms
    """
    page = run(steps, "--yes").finish(exit=2)
    assert "each  2 items are in doubt" in page
    assert page.count("terminal.run on") == 1
    assert re.findall(r"melra resolve (\S+)", page) == ["TASK"] * 3
    tasks = dict(map(reversed, re.findall(r"task (\w+)  each\[(\w+)\]", page)))
    assert list(tasks) == ["ada", "bo"]
    assert sum("resolve" in each["command"] for each in cli.inspect("r")["next"]) == 6
    cli.melra("resolve", tasks["bo"], "--as", "applied")


def test_progress_names_an_item_by_its_key_and_an_undo_counts_items(cli, run):
    steps = """
        - id: each
          for: {csv: u.csv, key: id}
          run: [python3, -S, -c, "import os,time\\nwhile not os.path.exists('go'): time.sleep(.01)"]
          undo: python3 -S -c pass
        - run: python3 -S -c "raise SystemExit(1)"
    """
    screen = run(steps, "--yes")
    screen.expect_frame("each[ada]")
    (cli.work / "go").touch()
    assert re.search(r"each\.undo +undo +compensated +2 of 2 items undone", screen.finish(exit=2))
    assert cli.inspect("r")["nodes"]["each.undo"]["type"] == "compensation"


def test_a_retry_is_said_to_keep_the_definition(cli, flow):
    path = flow("- for: [{a: x}]\n  run: echo ${{ item.b }}")
    (retry,) = cli.melra("workflow", "run", path, "--yes", exit=2)["next"]
    assert "keeps the definition as it was" in retry["why"]


def test_a_queued_run_says_which_secrets_its_worker_needs(cli, flow, terminal):
    path = flow("- run: echo ${{ secrets.TOKEN }}", "secrets: [TOKEN]")
    queued = cli.melra("workflow", "enqueue", path, "--id", "r")
    assert "with TOKEN set" in queued["next"][0]["why"]
    assert "a worker that has TOKEN in its" in terminal("workflow", "inspect", "r").finish()
