"""`melra setup` on a real terminal."""

import json
import signal

import pytest

from tests.agents.readers import document_of, path_of, start_of


def test_enter_takes_the_suggestions_and_yes_writes(person, terminal):
    person.install("codex")
    path_of(person, "cursor", "{}")
    before = person.snapshot()
    screen = terminal("setup")
    screen.answer(f"Workspace [{person.work}]: ", "")
    assert "codex, cursor" in screen.answer("Apps [all installed]: ", "")
    screen.answer("Use enforced mode? [y/N] ", "")
    plan = screen.expect("Make these changes? [y/N] ")
    assert f"to add      {path_of(person, 'codex')}" in plan
    assert person.snapshot() == before
    screen.type("y\n")
    assert "mcp.json.bak" in screen.finish()
    assert start_of(person, "codex") == start_of(person, "cursor")
    assert (person.home / "policy.json").exists()


def test_it_asks_again_after_a_slip_and_before_taking_the_home_directory(person, terminal):
    screen = terminal("setup", columns=400)
    screen.answer("]: ", "gone")
    assert "create it" in screen.answer("Workspace [", "~")
    assert "is your home directory" in screen.answer("Use it anyway? [y/N] ", "")
    screen.answer("Workspace [", "~")
    screen.answer("Use it anyway? [y/N] ", "yes")
    screen.answer("Apps [", "hermes, emacs")
    assert "emacs is not one" in screen.answer("Apps [", "Hermes generic")
    screen.answer("Switch those tools off? [y/N] ", "maybe")
    screen.answer("Switch those tools off? [y/N] ", "y")
    screen.answer("Use enforced mode? [y/N] ", "y")
    screen.answer("Make these changes? [y/N] ", "y")
    assert '"mcpServers": {' in screen.finish()
    env = start_of(person, "hermes")[1]
    assert (env["MELRA_WORKSPACE"], env["MELRA_MODE"]) == (str(person.user), "enforced")
    assert "terminal" in document_of(person, "hermes")["agent"]["disabled_toolsets"]


def test_declining_changes_nothing_and_a_path_cannot_control_the_terminal(person, terminal):
    (workspace := person.root / "a\x1b]0;title\x07[bold]").mkdir()
    before = person.snapshot()
    screen = terminal("setup", "--client", "vscode", "--workspace", workspace)
    screen.answer("Make these changes? [y/N] ", "")
    assert "Nothing was changed" in screen.finish()
    assert r"a\x1b]0;title\x07[bold]/.vscode" in screen.text
    assert b"\x1b]" not in screen.raw
    assert person.snapshot() == before


@pytest.mark.parametrize("how", ["Ctrl-C", "Ctrl-D"])
def test_it_can_be_left_at_a_question(person, terminal, how):
    before = person.snapshot()
    screen = terminal("setup")
    screen.expect("]: ")
    if how == "Ctrl-C":
        screen.process.send_signal(signal.SIGINT)
    else:
        screen.type("\x04")
    assert "nothing was changed" in screen.finish(exit=130)
    assert person.snapshot() == before


def test_with_write_it_asks_nothing_and_prints_a_block_that_can_be_pasted(person, terminal):
    shown = terminal("setup", "--client", "generic", "--write", columns=30).finish()
    entry = json.loads(shown.partition("For any other app:")[2])["mcpServers"]["melra"]
    assert entry["env"]["MELRA_WORKSPACE"] == str(person.work)


def test_a_file_that_the_app_saves_during_the_question_is_not_overwritten(person, terminal):
    path = path_of(person, "cursor", "{}")
    screen = terminal("setup", "--client", "cursor", "--client", "zed")
    screen.expect("Make these changes? [y/N] ")
    path.write_text('{"theme": "dark"}')
    screen.type("y\n")
    assert "changed it meanwhile" in screen.finish(exit=1)
    assert (path.read_text(), list(path.parent.iterdir())) == ('{"theme": "dark"}', [path])
    assert start_of(person, "zed")
