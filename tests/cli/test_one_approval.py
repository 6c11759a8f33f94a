"""One approval for a whole plan, on a real terminal, and the dry run that shows the same."""

import json

import pytest

from tests.cli.test_prompts import HOSTILE, SPELLED_OUT
from tests.support.documents import command, definition, effect, file, node, typed, undo, write
from tests.support.machine import last_task

FIRST = "[d]etails, [N]o: "
REST = "[d]etails, [N]ot now: "
ALONE = "[r]eject, [N]ot now: "


@pytest.fixture
def run(cli, terminal):
    cli.policy(sandbox="off")

    def start(*nodes, flags=(), **more):
        path = cli.save(definition(*nodes, **more))
        return terminal("workflow", "run", path, "--id", "r", *flags, columns=120)

    return start


def python(code, *args, **more):
    return command("python3", "-S", "-c", code, *args, **more)


def dry_run(cli, *nodes, **more):
    shown = cli.melra("workflow", "run", cli.save(definition(*nodes, **more)), "--dry-run")
    return shown["changes"]


def test_one_yes_gives_each_task_an_operators_approval_even_in_enforced_mode(cli, run):
    cli.env["MELRA_MODE"] = "enforced"
    (cli.work / "out").write_text("same\nold\n")
    check = {"type": "command_succeeds", "command": "python3", "args": ["-c", "open('a.done')"]}
    screen = run(
        node("a", effect("a", reconciliation=[check], repeatable=True)),
        node("b", write("out", "same\n${{ run.id }}\n"), "a"),
        node("c", write("new"), "b"),
        node("d", write("new", "again"), "c"),
    )
    page = screen.expect(FIRST)
    assert "python3 -S effect.py a 0  (repeatable)" in page
    assert """check: python3 -c "open('a.done')\"""" in page
    assert "│ -old\n    │ +r\n" in page
    assert not cli.home.exists()
    screen.type("y\n")
    assert screen.finish().count("Approve?") == 1
    assert (cli.work / "new").read_text() == "again"
    tasks = [last_task(cli.inspect("r"), name) for name in "abcd"]
    approvals = [cli.melra("inspect", each)["receipts"][-1]["approval"] for each in tasks]
    assert {(each["by"][:4], each["via"]) for each in approvals} == {("cli:", "operator")}


def test_declining_runs_nothing_and_leaves_nothing(cli, run):
    screen = run(node("a", effect("a")))
    screen.answer(FIRST, "")
    assert "nothing was run" in screen.finish(exit=1)
    assert not cli.home.exists()
    screen = run(node("a", effect("a")))
    screen.answer(FIRST, "y")
    screen.finish()
    assert cli.ledger == ["a"]


def test_what_has_come_to_differ_is_asked_about_again(cli, run):
    meddle = python("import os; open('one', 'w'); os.symlink('elsewhere', 'two')")
    screen = run(node("a", meddle), node("b", write("one"), "a"), node("c", write("two"), "a"))
    screen.answer(FIRST, "y")
    page = screen.answer(REST, "n")
    assert page.count("not as it was when you approved it") == 2
    assert "write one  (replaces the file)" in page
    assert "that leads to elsewhere" in page
    screen.finish(exit=3)
    assert (cli.work / "one").read_text() == ""
    assert not (cli.work / "elsewhere").exists()


def test_what_depends_on_a_result_or_wants_its_own_turn_is_asked_about_then(cli, run):
    check = {"type": "command_succeeds", "command": "ls", "args": ["own.done"]}
    screen = run(
        node("a", python("print('made', end='')")),
        node("b", write("${{ nodes.a.result.stdout }}")),
        node("own", effect("own", approval=True, reconciliation=[check]), "b"),
        undo("own"),
        typed("gate", "approval", "own", forNodeId="gated"),
        node("gated", effect("gated"), "gate"),
        node("last", effect("last"), "gated"),
    )
    page = screen.answer(FIRST, "y")
    assert "asked about when the result of a is known" in page
    assert page.count("asked about in its turn") == 2
    assert "file.write on made" in screen.answer(ALONE, "y")
    assert "check: ls own.done\n  approval: true" in screen.answer(ALONE, "y")
    assert "effect.py gated" in screen.answer(ALONE, "y")
    screen.finish()
    assert cli.ledger == ["own", "gated", "last"]


def test_a_rollback_does_not_stop_to_ask(cli, run):
    (cli.work / "kept").write_text("old")
    restore = file("restore", "kept", content="${{ nodes.before.result.saved }}")
    screen = run(
        node("before", file("snapshot", "kept")),
        node("a", write("kept"), "before"),
        undo("a", restore),
        node("b", write("new"), "a"),
        undo("b", write("new", "undone")),
        node("c", effect("c", exit=1), "b"),
    )
    assert "undo: restore kept to what this run found there" in screen.answer(FIRST, "y")
    screen.finish(exit=2)
    assert [(cli.work / name).read_text() for name in ("kept", "new")] == ["old", "undone"]


def test_another_files_snapshot_is_not_taken_for_its_own(cli):
    restore = file("restore", "kept", content="${{ nodes.before.result.saved }}")
    nodes = node("before", file("snapshot", "other")), node("a", write("kept"), "before")
    assert dry_run(cli, *nodes, undo("a", restore))[-1]["asked"] == "when_known"


def test_a_for_each_is_asked_about_once_when_its_items_are_known(cli, run):
    body = [write("f${{ item }}"), write("g${{ item }}", "${{ previous.path }}")]
    items = "from_json(nodes.a.result.stdout)"
    screen = run(
        node("a", python("print(list(range(12)))")),
        typed("each", "for_each", items=items, body=body, concurrency=2),
    )
    screen.answer(FIRST, "y")
    page = screen.answer(REST, "y")
    assert page.count("for each of 12 items") == 2
    assert "item 2: write f2" in page
    assert "f3" not in page
    screen.finish()
    assert (cli.work / "g11").read_text() == "f11"


def test_an_item_of_a_graver_sort_is_asked_about_again(cli, run):
    items = json.dumps([["init", "-q"]] * 3 + [["clean", "-n"], ["init", "-q"]])
    each = {**command("git"), "operation": {**command("git")["operation"], "args": "${{ item }}"}}
    screen = run(typed("each", "for_each", items=f"`{items}`", body=[each], concurrency=1))
    assert "destructive" not in screen.answer(FIRST, "y")
    assert "item 3: git clean -n" in screen.answer(REST, "y")
    screen.finish()


def test_a_table_that_has_changed_is_asked_about_again(cli, run, terminal):
    (table := cli.work / "rows.csv").write_text("id,code\na,0\nb,0\n")
    body = [command("python3", "-S", "effect.py", "${{ item.id }}", "${{ item.code }}")]
    screen = run(typed("each", "for_each", table={"csv": "rows.csv"}, key="id", body=body))
    assert "for each of 2 items" in screen.expect(FIRST)
    table.write_text("id,code\na,0\nc,0\n")
    screen.type("y\n")
    assert "c: python3 -S effect.py c 0" in screen.expect(REST)
    assert cli.ledger == []
    screen.type("y\n")
    screen.finish()
    assert sorted(cli.ledger) == ["a", "c"]


def test_each_items_undo_is_covered_with_it(cli, run):
    body = [{"id": "make", **write("f${{ item }}")}]
    screen = run(
        typed("each", "for_each", items="`[1, 2]`", body=body),
        undo("each", file("delete", "f${{ item }}"), forRequestId="make"),
        node("last", effect("last", exit=1), "each"),
    )
    screen.answer(FIRST, "y")
    screen.finish(exit=2)
    assert not list(cli.work.glob("f*"))


def test_resume_shows_only_what_is_left(cli, terminal):
    ask = typed("ask", "human_input", "a", prompt="?")
    rest = node("b", effect("b"), "ask"), node("c", effect("c"), "b")
    run = cli.run(node("a", effect("a")), ask, *rest, exit=4)
    screen = terminal("workflow", "resume", run["id"], "--input", "ask=go")
    assert "effect.py a" not in (page := screen.answer(REST, "y"))
    assert "To approve: 2 changes." in page
    screen.finish()
    assert cli.ledger == ["a", "b", "c"]


def test_a_long_content_is_cut_until_details_are_asked_for_and_text_stays_text(cli, run):
    content = "".join(f"line {n}\n" for n in range(30))
    hostile = {**python("pass", HOSTILE, fields={"input": f"{HOSTILE}\n+ x"}), "goal": HOSTILE}
    screen = run(node("a", write("out", content)), node("b", hostile), name=HOSTILE)
    page = screen.answer(FIRST, "d")
    assert "… 20 more lines" in page
    assert "line 29" not in page
    assert SPELLED_OUT in page
    assert page.replace("\n", "").isprintable()
    assert "│ line 29" in screen.answer(FIRST, "n")
    screen.finish(exit=1)


def test_a_secret_is_shown_by_its_name(cli, run):
    cli.env["TOKEN"] = "a-value-that-is-secret"
    using = python("import sys; open('got', 'w').write(sys.argv[1])", "${{ secrets.TOKEN }}")
    screen = run(node("a", using), secrets=["TOKEN"])
    assert "'${{ secrets.TOKEN }}'" in screen.answer(FIRST, "y")
    assert cli.env["TOKEN"] not in screen.finish()
    assert (cli.work / "got").read_text() == cli.env.pop("TOKEN")
    path = cli.save(definition(node("a", using), secrets=["TOKEN"]))
    assert cli.melra("workflow", "run", path, "--dry-run")["missingSecrets"] == ["TOKEN"]


def test_a_file_that_holds_a_secret_is_not_compared(cli):
    (cli.work / "out").write_text("token: ghp_" + "a1B2" * 9)
    (change,) = dry_run(cli, node("a", write("out")))
    assert "ghp_" not in json.dumps(change)
    assert change["fields"] == {"content": "text"}


def test_a_dry_run_says_when_each_change_is_asked_about_and_stores_nothing(cli):
    cli.policy(preapproved=[{"capability": "file.write", "target": "free"}])
    exit_0 = {"type": "exit_code", "value": 0}
    changes = dry_run(
        cli,
        node("late", write("late"), "free"),
        node("free", write("free")),
        node("look", command("ls")),
        {**node("never", write("never")), "when": "`false`"},
        node("after-never", write("after"), "never"),
        {**node("maybe", write("maybe")), "when": "nodes.look.result.stdout == ''"},
        typed("if", "condition", sourceNodeId="look", predicate=exit_0, whenTrue=[write("yes")]),
        typed("loop", "bounded_loop", maxIterations=3, body=[write("a"), write("${{ index }}")]),
        typed("rows", "for_each", table={"csv": "none.csv"}, body=[write("${{ item.id }}")]),
    )
    assert [(each["place"], each["asked"], *each["conditions"]) for each in changes] == [
        ("free", "never"),
        ("late", "now"),
        ("maybe", "now", "when nodes.look.result.stdout == ''"),
        ("if[0]", "now", "if its test of look holds"),
        ("loop", "now", "up to 3 times"),
        ("loop", "when_known", "up to 3 times"),
        ("rows", "when_known"),
    ]
    assert "none.csv" in changes[-1]["fault"]
    assert not cli.home.exists()
    assert [each.name for each in cli.work.iterdir()] == ["effect.py"]
