import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from melra.cli.render.values import spelled
from tests.cli.inline import IN_DOUBT
from tests.support.documents import (
    command,
    definition,
    exists,
    file,
    info,
    node,
    request,
    typed,
    undo,
    write,
)
from tests.support.machine import last_task

TOKEN = "ghp_" + "a1" * 18
NOISY = command(
    "python3",
    "-c",
    f"import sys; sys.exit('\\n'.join([f'err-{{n}}' for n in range(30)] + ['{TOKEN}']))",
)
GOAL = "Write the notes that go out with the coming release of the product to everybody"


def test_whoever_drives_a_failed_command_sees_the_end_of_its_stderr(cli, terminal):
    run_id = cli.plan(node("a", NOISY))
    text = terminal("workflow", "resume", run_id, "--yes", "--quiet").finish(exit=2)
    assert "│ err-29\n" in text
    assert "err-5" not in text
    assert TOKEN not in text
    assert f"melra workflow retry {run_id}\n" in text


def test_looking_on_a_terminal_hides_what_the_json_hides_and_says_how_to_see_it(cli, terminal):
    failed = cli.run(node("a", NOISY), exit=2)
    waiting = cli.waiting(node("a", write("out", "the content")))
    for run, hidden in ((failed, "err-29"), (waiting, "the content")):
        hint = ["inspect", last_task(run, "a")[:8], "--reveal"]
        for args in (["workflow", "inspect", run["id"]], hint[:2]):
            text = terminal(*args).finish()
            assert hidden not in text
            assert f"melra {' '.join(hint)}" in text
        assert hidden in terminal(*hint).finish()


@pytest.mark.parametrize(("columns", "name"), [(80, "n" * 40), (120, "n" * 40), (80, "n")])
def test_a_table_fits_the_terminal_and_cuts_nothing_off(cli, terminal, columns, name):
    run = cli.run(node(name, {**info(), "goal": GOAL}))
    for args in (["workflow", "inspect", run["id"]], ["tasks"]):
        text = terminal(*args, columns=columns).finish()
        assert max(map(len, text.splitlines())) <= columns
        assert GOAL in " ".join(text.split())
        assert "verified_" in text


def test_a_large_run_shows_the_nodes_that_matter_and_counts_the_rest(cli, terminal):
    quiet = [typed(f"quiet-{number}", "checkpoint") for number in range(60)]
    run = cli.run(*quiet, node("stuck", IN_DOUBT), exit=2)
    text = terminal("workflow", "inspect", run["id"]).finish()
    assert "quiet-" not in text
    assert "60 verified_complete" in text
    assert f"melra resolve {last_task(run, 'stuck')} --as applied\n" in text
    assert "melra tasks --status recovery_required" in terminal("status").finish()


def test_a_list_shortens_only_the_ids_that_can_be_typed_short(cli, terminal):
    generated, chosen = cli.plan(node("a", info())), "release-of-the-big-thing" + "x" * 12
    cli.melra("workflow", "plan", cli.save(definition(node("a", info()))), "--id", chosen)
    rows = terminal("workflow", "list", columns=120).finish().splitlines()[1:]
    assert [row.split()[0] for row in rows] == [chosen, generated[:8]]


def test_problems_are_wrapped_between_words(cli, terminal):
    path = cli.save(definition(typed("a", "unheard-of"), typed("b", "unheard-of")))
    text = terminal("workflow", "validate", path).finish(exit=1)
    assert text.count("delegation") == 2
    assert max(len(line) for line in text.splitlines() if path not in line) <= 80


@pytest.mark.parametrize("position", [0, 3])
def test_with_json_a_terminal_gets_one_document_and_no_question(cli, terminal, position):
    args = ["workflow", "resume", cli.plan(node("a", write("out")), name="\x9b")]
    args.insert(position, "--json")
    text = terminal(*args).finish(exit=3)
    assert json.loads(text)["name"] == "\x9b"
    assert text.isascii()


def test_run_does_not_wait_for_a_request_to_be_typed(terminal):
    assert terminal("run").finish(exit=1).startswith("melra: usage: Give a request")


def test_a_summary_says_why_nodes_were_skipped_and_gives_the_outputs(cli, terminal):
    path = cli.save(
        definition(
            {**node("guarded", info()), "when": "`false`"},
            node("next", info(), "guarded"),
            {**node("flaky", file("read", "missing")), "onFailure": "continue"},
            outputs={"word": "'text'", "bad": "length(nodes.guarded.result)"},
        )
    )
    text = " ".join(terminal("workflow", "run", path, columns=200).finish(exit=2).split())
    assert "guarded action skipped its `when` was false" in text
    assert "next action skipped guarded did not complete" in text
    assert "(the run went on)" in text
    assert 'Outputs word: "text" bad: `length(' in text


def test_a_long_list_takes_a_line_for_each_item():
    rows = [{"id": number, "name": "n" * 20} for number in range(5)]
    assert json.loads(spelled(rows)) == rows
    assert len(spelled(rows).splitlines()) == len(rows) + 2


def test_a_task_that_awaits_a_judge_shows_its_evidence_so_far(cli, terminal):
    asked = file("write", "out", exists("out"), {"type": "semantic", "question": "Is it kind?"})
    asked["operation"]["content"] = "the content"
    task_id = last_task(cli.run(node("a", asked), exit=4), "a")
    text = terminal("inspect", task_id).finish()
    assert "✓ out exists" in text
    assert "? Is it kind? (to be judged by " in text
    assert f"melra inspect {task_id[:8]} --reveal" in text
    assert "the content" not in text


def test_a_run_that_was_undone_names_the_changes_that_still_stand(cli, terminal):
    nodes = [node("kept", write("a")), node("read", info()), node("undone", write("b"), "kept")]
    nodes += [undo("undone", write("b", "")), node("fails", file("read", "missing"), "undone")]
    run = cli.run(*nodes, exit=2)
    text = terminal("workflow", "inspect", run["id"]).finish()
    assert "\nNot undone: kept\n" in text
    assert f"verified_complete  {last_task(run, 'kept')[:8]}" in text


def test_a_refused_request_shows_the_reply_and_a_rerun_says_that_nothing_ran(cli, terminal):
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:  # It answers 501 to all.
        threading.Thread(target=server.handle_request, daemon=True).start()
        get = {"kind": "http", "action": "request", "url": f"http://127.0.0.1:{server.server_port}"}
        path = cli.save(definition(node("a", request(get, budget={"maxRetries": 0}))))
        cli.melra("workflow", "run", path, "--id", "once", exit=2)
    text = terminal("workflow", "run", path, "--id", "once").finish(exit=2)
    assert "run once had already ended, so nothing ran" in text
    assert "the start of its reply:\n  │ <!DOCTYPE HTML" in text
