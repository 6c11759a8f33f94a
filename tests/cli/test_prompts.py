import signal
import socket

import pytest

from tests.support.documents import command, effect, node, request, typed, undo, write
from tests.support.machine import last_task

APPROVE = "[N]ot now: "
ANSWER = "Enter for later): "
HOSTILE = "[bold]a[/bold] :smile: \x1b[2J\x1b]0;title\x07 \u202e\r\x9b"
SPELLED_OUT = r"[bold]a[/bold] :smile: \x1b[2J\x1b]0;title\x07 \u202e\r\x9b"


def test_the_prompt_says_that_a_file_would_be_replaced(cli, terminal):
    (cli.work / "out").write_text("old")
    screen = terminal("workflow", "resume", cli.plan(node("a", write("out"))))
    assert "replaces-existing-file" in screen.answer(APPROVE, "y")
    screen.finish()


def test_the_exact_operation_is_shown_before_each_approval(cli, terminal):
    run_id = cli.plan(
        node("a", write("out", "one\ntwo\n")),
        node(
            "b", command("python3", "-c", "1 + 1", fields={"env": {"V": "w"}}, approval=True), "a"
        ),
    )
    screen = terminal("workflow", "resume", run_id)
    first = screen.expect(APPROVE)
    assert "file.write on out" in first
    assert "│ one\n  │ two\n" in first
    assert not (cli.work / "out").exists()
    screen.type("what?\n")
    screen.answer(APPROVE, "y")
    second = screen.answer(APPROVE, "YES")
    assert "python3 -c '1 + 1'" in second
    assert '{"V": "w"}' in second
    screen.finish()
    assert (cli.work / "out").read_text() == "one\ntwo\n"


def test_rejecting_fails_the_run(cli, terminal):
    screen = terminal("workflow", "resume", cli.plan(node("a", effect("a"))))
    screen.answer(APPROVE, "r")
    assert "approval_rejected" in screen.finish(exit=2)
    assert cli.ledger == []


@pytest.mark.parametrize("keys", ["n\n", "\n", "\x04"], ids=ascii)
def test_not_now_shows_the_next_command_and_not_the_operation_again(cli, terminal, keys):
    run_id = cli.plan(node("a", write("out", "the content")))
    screen = terminal("workflow", "resume", run_id)
    screen.expect(APPROVE)
    screen.type(keys)
    text = screen.finish(exit=3)
    assert text.count("the content") == 1
    assert {f"  {each['command']}\n" in text for each in cli.inspect(run_id)["next"]} == {True}


def test_not_now_does_not_repeat_the_operation_of_a_task_on_its_own(cli, terminal):
    screen = terminal("run", "--request", cli.save(write("out", "the content")))
    screen.answer(APPROVE, "n")
    text = screen.finish(exit=3)
    assert text.count("the content") == 1
    assert "melra run --task " in text


def test_an_interrupt_at_a_prompt_still_says_how_to_come_back(cli, terminal):
    run_id = cli.plan(node("a", effect("a")))
    screen = terminal("workflow", "resume", run_id)
    screen.expect(APPROVE)
    screen.process.send_signal(signal.SIGINT)
    assert f"melra workflow resume {run_id}" in screen.finish(exit=130)
    assert cli.ledger == []


def test_a_question_is_put_again_until_the_answer_is_a_choice(cli, terminal):
    run_id = cli.plan(
        typed("pick", "human_input", prompt="Which?", choices=["red", "blue"]),
        typed("why", "human_input", "pick", prompt="Why?"),
        typed("more", "human_input", "why", prompt="More?"),
    )
    screen = terminal("workflow", "resume", run_id)
    assert "red / blue" in screen.answer(ANSWER, "green")
    assert "must be one of" in screen.answer(ANSWER, "blue ")
    assert "Why?" in screen.answer(ANSWER, "naïve")
    screen.answer(ANSWER, "")
    assert "--input more=ANSWER" in screen.finish(exit=4)
    nodes = cli.inspect(run_id, "--reveal")["nodes"]
    assert [nodes[name]["result"]["value"] for name in ("pick", "why")] == ["blue", "naïve"]


@pytest.mark.parametrize(
    ("verb", "reply", "exit", "status"),
    [
        ("approve", "y", 0, "planned"),
        ("reject", "y", 0, "cancelled"),
        ("approve", "", 1, "awaiting_approval"),
    ],
)
def test_approve_and_reject_show_the_operation_and_ask(cli, terminal, verb, reply, exit, status):
    task_id = last_task(cli.waiting(node("a", write("out", "the content"))), "a")
    screen = terminal(verb, task_id[:8])
    assert "the content" in screen.answer("[y/N] ", reply)
    assert ("Approved by cli:" in screen.finish(exit)) == (status == "planned")
    assert cli.melra("inspect", task_id)["task"]["status"] == status


def test_escapes_and_markup_in_users_text_stay_text(cli, terminal):
    shout = command("python3", "-c", "import sys; sys.exit(sys.argv[1])", HOSTILE)
    run_id = cli.plan(
        typed("ask", "human_input", prompt=HOSTILE),
        node("a", {**shout, "goal": HOSTILE}, "ask"),
        name=HOSTILE,
    )
    driving = terminal("workflow", "resume", run_id, columns=200)
    assert SPELLED_OUT in driving.answer(ANSWER, "x")
    assert driving.answer(APPROVE, "y").count(SPELLED_OUT) == 2
    texts = [driving.finish(exit=2)]
    for args in (["tasks"], ["workflow", "list"], ["workflow", "events", run_id]):
        texts.append(terminal(*args, columns=200).finish())
    for text in texts:
        assert SPELLED_OUT in text
        assert text.replace("\n", "").isprintable()


def test_an_http_request_is_shown_whole_with_what_it_spends(cli, terminal):
    body = {"order": "o-42", "note": "n" * 80}
    spend = {"provider": "shop", "amount": 12.5, "currency": "USD"}
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/refunds?dry=0"
        post = {"kind": "http", "action": "request", "method": "POST", "url": url}
        accepted = {"type": "result_equals", "path": "status", "value": 200}
        run_id = cli.plan(node("a", request({**post, "json": body, "spend": spend}, accepted)))
        screen = terminal("workflow", "resume", run_id)
        shown = screen.answer(APPROVE, "n")
        screen.finish(exit=3)
    assert f"url: {url}\n" in shown
    assert f'│   "note": "{body["note"]}"\n' in shown
    assert "spend: 12.5 USD at shop\n" in shown


def test_a_cancel_offers_to_undo_since_later_is_too_late(cli, terminal):
    ask = typed("ask", "human_input", "a", prompt="?")
    run = cli.run(node("a", write("out")), undo("a", write("out", "undone")), ask, exit=4)
    screen = terminal("workflow", "cancel", run["id"], "--yes")
    screen.answer("Undo that work too? [y/N] ", "y")
    screen.finish()
    assert (cli.work / "out").read_text() == "undone"


def test_items_are_told_apart_and_y_answers_yes(cli, terminal):
    ask = typed("ask", "human_input", prompt="?", choices=["yes", "no"])
    each = typed("each", "for_each", "ask", items="`[1, 2]`", body=[write("${{ item }}")])
    screen = terminal("workflow", "resume", run_id := cli.plan(ask, each))
    screen.answer(ANSWER, "Y")
    assert "item 0: write 1" in screen.answer(APPROVE, "n")
    text = screen.finish(exit=3)
    assert f"in turn, and go on\n  melra workflow resume {run_id}\n" in text
    assert "# each[item 1]: approve it" in text
    assert cli.inspect(run_id, "--reveal")["nodes"]["ask"]["result"] == {"value": "yes"}
