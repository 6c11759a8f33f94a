"""`melra setup` with flags."""

import json
import re
import shlex
import subprocess
import sys

import pytest

from tests.agents.person import started, words_of
from tests.agents.readers import document_of, path_of, start_of
from tests.support.machine import ROOT


def test_without_write_it_changes_nothing_and_gives_the_command_that_does(person):
    (workspace := person.root / "it's $here").mkdir()
    before = person.snapshot()
    flags = ("--workspace", workspace, "--project", ".", "--mode", "enforced", "--exclusive")
    shown = person.melra("init", "--client", "vscode", "--client", "hermes", *flags)
    assert person.snapshot() == before
    assert not shown["written"]
    assert [each["action"] for each in (shown["policy"], *shown["clients"])] == ["add"] * 3

    done = person.follow(shown, "--write")
    assert (done["written"], done["clients"], "next" in done) == (True, shown["clients"], False)
    env = start_of(person, "vscode")[1]
    assert (env["MELRA_WORKSPACE"], env["MELRA_MODE"]) == (str(workspace), "enforced")
    assert "MELRA_HARNESS_TOOLS" not in env


def test_the_generic_entry_runs_commands_and_no_file_in_the_workspace_can_stand_in(person):
    for name in ("melra.py", "click.py", "sitecustomize.py"):
        (person.work / name).write_text("raise SystemExit('shadowed')")
    person.env |= {"PATH": f".::{person.bin}:{person.bin}", "MELRA_HOME": "../store"}
    entry = person.melra("setup", "--client", "generic", "--write")["mcpServers"]["melra"]
    assert entry["env"]["PATH"] == str(person.bin)

    env = entry["env"] | {"PYTHONPATH": str(person.work), "MELRA_HARNESS_TOOLS": "1"}
    with started(words_of(entry), env, cwd=person.work) as server:
        assert server.call("run_command", command="echo", args=["hi"])["result"]["stdout"] == "hi\n"
        assert server.call("write_file", path="a", content="")["status"] == "approval_required"
        assert server.call("melra_capabilities")["policy"]["allowLocalhost"] is False
    assert (person.root / "store" / "melra.sqlite").exists()


def test_the_first_policy_is_private_and_no_policy_is_replaced(person):
    assert person.melra("setup", "--write")["policy"]["action"] == "add"
    policy = person.home / "policy.json"
    assert (person.home.stat().st_mode & 0o777, policy.stat().st_mode & 0o777) == (0o700, 0o600)
    policy.write_text('{"mutations": "deny"}')
    assert person.melra("setup", "--write")["policy"]["action"] == "none"
    assert policy.read_text() == '{"mutations": "deny"}'


def test_a_policy_that_is_named_is_written_there_and_passed_on(person):
    person.env["MELRA_POLICY"] = "rules.json"
    person.register("cursor")
    assert start_of(person, "cursor")[1]["MELRA_POLICY"] == str(person.work / "rules.json")
    assert json.loads((person.work / "rules.json").read_text())["mutations"] == "confirm"


@pytest.mark.parametrize(
    ("flags", "policy", "words"),
    [
        (["--client", "emacs"], None, "usage: .*'emacs' is not one of 'amp'"),
        (["--exclusive"], None, "usage: --exclusive goes with"),
        (["--project", "gone"], None, "usage: .*'gone' does not exist"),
        (["--workspace", "gone"], None, "workspace_invalid: .*gone is not a directory"),
        (["--workspace", "~"], None, "workspace_too_broad: .* is your home directory"),
        (["--workspace", ".."], None, "workspace_too_broad: .* holds your home directory"),
        (["--workspace", "/"], None, "workspace_too_broad: .*--allow-broad-workspace"),
        (["--workspace", "~/.melra"], "{}", "workspace_invalid: .* MELRA's own home"),
        (["--workspace", "."], '{"workspaceRoot": "/usr"}', "workspace_invalid: .*workspaceRoot"),
        (["--unsafe-local"], None, "unsafe_local_refused"),
        ([], '{\n"mutation": 1}', "policy_invalid: .*policy.json: line 2"),
    ],
)
def test_what_could_not_work_is_refused_before_any_change(person, flags, policy, words):
    person.file(".melra/policy.json", policy)
    before = person.snapshot()
    assert re.match(f"melra: {words}", person.error("setup", "--client", "zed", "--write", *flags))
    assert person.snapshot() == before


def test_a_flag_accepts_the_home_directory(person):
    shown = person.melra("setup", "--client", "zed", "--workspace", "~", "--allow-broad-workspace")
    person.follow(shown, "--write")
    assert start_of(person, "zed")[1]["MELRA_WORKSPACE"] == str(person.user)


def test_no_secret_is_written_or_shown(person):
    secret = "s3cr3t" * 7 + "A"
    person.env |= dict.fromkeys(("MELRA_PAYLOAD_KEY", "MELRA_HTTP_TOKEN", "API_KEY"), secret)
    shown = person.melra("setup", "--client", "codex", "--client", "generic", "--write")
    assert secret not in json.dumps(shown) + path_of(person, "codex").read_text()
    assert "MELRA_PAYLOAD_KEY is set" in shown["warnings"][0]


def test_it_warns_of_what_will_trouble_the_server(person, monkeypatch):
    def warnings(*flags):
        return " ".join(person.melra("setup", "--client", "generic", *flags)["warnings"])

    assert not warnings()
    assert "could alter MELRA itself" in warnings("--workspace", ROOT)
    (person.root / "${x}").mkdir()
    assert "for a variable" in warnings("--workspace", person.root / "${x}")
    if sys.platform == "linux":
        person.env["PATH"] = str(person.root)
        assert "install bubblewrap" in warnings("--mode", "enforced")
    monkeypatch.setattr("melra.extras.find_spec", lambda name: None)
    assert "pip install '.[server]'" in warnings()


def test_an_interpreter_that_would_not_find_the_package_is_refused(person, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    monkeypatch.setattr(sys, "executable", str(person.work / "bare" / "bin" / "python"))
    assert person.error("setup", "--write").startswith("melra: not_installed: ")


def test_what_the_user_put_in_the_entry_survives_an_update(person):
    theirs = {"tools": ["melra_plan"], "disabled": True, "timeout": 9}
    env = {"TZ": "UTC", "MELRA_MODE": "enforced", "MELRA_WORKSPACE": "/old"}
    old = {"command": "/old/melra", "args": ["serve", "--app", "steps.py"], "env": env, **theirs}
    path_of(person, "copilot", json.dumps({"mcpServers": {"melra": old}}))
    shown = person.register("copilot")
    entry = document_of(person, "copilot")["mcpServers"]["melra"]
    assert entry.items() >= {**theirs, "command": sys.executable}.items()
    assert shlex.join(entry["args"]).endswith("-m melra serve --app steps.py")
    assert entry["env"].items() >= {**env, "MELRA_WORKSPACE": str(person.work)}.items()
    assert shown["action"] == "update"
    assert all(each in str(shown["notes"]) for each in ("switched off", "/old", "=enforced"))
    assert person.register("copilot")["action"] == "none"

    person.register("copilot", "--mode", "developer")
    assert document_of(person, "copilot")["mcpServers"]["melra"]["env"]["MELRA_MODE"] == "developer"


def test_an_entry_in_a_list_is_found_by_its_name(person):
    text = "name: Mine\nmcpServers:\n- name: melra # ours\n  command: old\n- name: other\n"
    path = path_of(person, "continue", text)
    person.register("continue")
    assert start_of(person, "continue")[0][0] == sys.executable
    assert path.read_text().startswith("name: Mine\nmcpServers:\n- name: melra # ours\n")
    assert document_of(person, "continue")["mcpServers"][1:] == [{"name": "other"}]


@pytest.mark.parametrize(
    ("client", "text", "keys", "expected"),
    [
        (
            "openclaw",
            "{tools: {deny: ['canvas', 'write', 'bundle-mcp']}} // mine",
            ("tools", "deny"),
            "canvas write bundle-mcp group:runtime group:web edit apply_patch browser terminal",
        ),
        (
            "hermes",
            "agent:\n  disabled_toolsets: [mcp-melra, web] # mine",
            ("agent", "disabled_toolsets"),
            "mcp-melra web terminal code_execution file search browser",
        ),
    ],
)
def test_exclusive_trades_an_apps_own_tools_for_ours(person, client, text, keys, expected):
    path = path_of(person, client, text)
    assert "hides MELRA's tools" in person.register(client, "--exclusive")["notes"][-1]
    assert document_of(person, client)[keys[0]][keys[1]] == expected.split()
    assert " mine" in path.read_text()
    assert person.register(client, "--exclusive")["action"] == "none"
    # With its own tools still off, the app must not lose the ones that replace them.
    assert person.register(client)["action"] == "none"
    assert start_of(person, client)[1]["MELRA_HARNESS_TOOLS"] == "1"


def test_help_loads_no_editor(person):
    program = [sys.executable, "-X", "importtime", "-m", "melra"]
    imports = person.run_process("setup", "--help", program=program).stderr
    assert set(re.findall(r"melra\.agents\.\w+|tomlkit|(?<!\.)yaml", imports)) == {
        "melra.agents.apps"
    }


def test_what_is_not_unicode_is_kept_in_files_and_escaped_in_the_report(person):
    old = {"command": "x", "args": ["serve", "\ud800"], "env": {"MELRA_WORKSPACE": "\ud800"}}
    path_of(person, "cursor", json.dumps({"mcpServers": {"melra": old}}))
    assert person.register("cursor")["notes"] == [r"Its workspace until now: \ud800"]
    assert start_of(person, "cursor")[0][-1] == "\ud800"
    person.env["PATH"] = "/\udcff"
    assert "PATH is not UTF-8" in person.error("setup", "--client", "zed", "--write")


@pytest.mark.parametrize(
    ("client", "text"),
    [
        ("codex", '[mcp_servers.a]\ncommand = "a" # mine\n[projects."/x"]\ntrust = 1\n'),
        ("codex", '[mcp_servers.melra]\ncommand = "a" # mine\n[z]\n[mcp_servers.b]\n'),
        ("codex", '[mcp_servers]\nmelra = { command = "a", env = {} } # mine\nb = {}\n'),
        ("codex", 'mcp_servers.melra.command = "a" # mine\nz = 1\n'),
        ("goose", "extensions:\n  a: {enabled: true} # mine\nmodel: b\n"),
        ("hermes", "mcp_servers:\n  melra: # mine\n    args:\n    - mcp\n    env: {}\n"),
        (
            "opencode",
            '{"mcp": {"melra": {"command": ["a", "b", "c", "d", "e", "f", "g"]}}} // mine',
        ),
        ("zed", '{"context_servers": {"melra": {"command": {"path": "a"}}}} // mine'),
    ],
)
def test_an_entry_in_any_style_can_be_moved_to_another_workspace(person, client, text):
    path = path_of(person, client, text)
    person.register(client)
    (other := person.root / "other").mkdir()
    assert person.register(client, "--workspace", other, "--mode", "enforced")["action"] == "update"
    words, env = start_of(person, client)
    assert words == [sys.executable, "-E", "-P", "-m", "melra", "serve"]
    assert (env["MELRA_WORKSPACE"], env["MELRA_MODE"]) == (str(other), "enforced")
    assert " mine" in path.read_text()
