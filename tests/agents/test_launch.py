"""`melra launch claude-code`, with a stand-in for the app."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.machine import ROOT

# It starts the server that it is given, and calls a tool for each line of its input.
CLAUDE = f"""
import json, os, sys
sys.path.insert(0, {str(ROOT)!r})
from tests.agents.person import started, words_of

with open(sys.argv[sys.argv.index("--mcp-config") + 1]) as file:
    (entry,) = json.load(file)["mcpServers"].values()
with started(words_of(entry), os.environ | entry["env"]) as server:
    for line in sys.stdin:
        tool, arguments = json.loads(line)
        print(json.dumps(server.call(tool, **arguments)), flush=True)
"""
TELLER = """
import json, os, sys
print(json.dumps([sys.argv[1:], os.getcwd(), os.getpid()]), flush=True)
sys.exit(int(sys.stdin.read()))
"""


def test_the_agent_has_no_interpreter_until_the_policy_names_one(person):
    person.install("claude", CLAUDE)
    person.melra("setup", "--client", "generic", "--write")
    app = person.spawn("launch", "claude-code", stdin=subprocess.PIPE)

    def call(tool, **arguments):
        print(json.dumps([tool, arguments]), file=app.stdin, flush=True)
        line = app.stdout.readline()
        assert line, app.stderr.read()
        return json.loads(line)

    def set_policy(**fields):
        (person.home / "policy.json").write_text(json.dumps(fields))

    assert call("run_command", command="echo", args=["hi"])["result"]["stdout"] == "hi\n"
    for name in ("node", "npm", "npx", "pnpm", "python", "python3", "pytest", "uv"):
        assert call("run_command", command=name).get("reason") == "command_not_allowlisted"

    set_policy(preapproved=[{"capability": "file.write"}])
    assert call("write_file", path="note", content="done")["status"] == "verified_success"
    assert (person.work / "note").read_text() == "done"
    assert call("run_command", command="python3")["status"] == "blocked"

    set_policy(allowedCommands=["python3"])
    assert call("run_command", command="python3")["status"] == "approval_required"
    assert (app.communicate()[1], app.returncode) == ("", 0)


def test_the_app_gets_its_limits_then_the_users_words_and_its_exit_code_is_ours(person):
    person.install("claude", TELLER)
    (workspace := person.root / "it's $there").mkdir()
    person.env |= {"MELRA_HOME": "store", "MELRA_PAYLOAD_KEY": "s3cr3t"}
    theirs = ["--help", "--json", "a 'b' $c"]
    flags = ["--workspace", workspace, "--mode", "developer", "--", *theirs]
    done = person.run_process("launch", "claude-code", *flags, input="7")
    words, cwd, _ = json.loads(done.stdout)
    config = Path(words[3])
    limits = ["--tools", "Read,Glob,Grep", "--mcp-config", str(config), "--strict-mcp-config"]
    assert (done.returncode, cwd, words) == (7, str(workspace), [*limits, "--restricted", *theirs])
    assert config.is_relative_to(person.work / "store")
    assert config.stat().st_mode & 0o777 == 0o600
    assert "s3cr3t" not in config.read_text()

    before = person.snapshot()
    shown = person.melra("launch", "claude-code", "--dry-run", *flags)
    assert shown["command"] == [str(person.bin / "claude"), *words]
    assert shown["mcpServers"] == json.loads(config.read_text())["mcpServers"]
    assert person.snapshot() == before


def test_a_signal_reaches_the_app_itself(person):
    person.install("claude", TELLER)
    app = person.spawn("launch", "claude-code", stdin=subprocess.PIPE)
    assert json.loads(app.stdout.readline())[2] == app.pid
    app.terminate()
    assert app.wait() == -signal.SIGTERM


@pytest.mark.parametrize(
    ("words", "env", "error"),
    [
        ([], {"PATH": ".:../bin"}, "app_not_found: no `claude` is on PATH"),
        (["--workspace", "../bin"], {}, "app_not_found"),
        ([], {"MELRA_POLICY": "gone.json"}, "policy_invalid"),
        ([], {"MELRA_UNHINGED": "1"}, "unsafe_local_refused"),
        (["--workspace", "~"], {}, "workspace_too_broad"),
        (["--", "--tools=Bash"], {}, "launch_flag_refused: --tools would"),
        (["--", "--mcp-config", "more.json"], {}, "launch_flag_refused"),
    ],
)
def test_what_would_fail_or_undo_the_limits_is_refused(person, words, env, error):
    person.install("claude")
    person.env |= env
    assert person.error("launch", "claude-code", "--dry-run", *words).startswith(f"melra: {error}")


def test_a_workspace_that_was_accepted_as_broad_may_hold_the_app(person):
    person.install("claude")
    flags = ("--workspace", person.root, "--allow-broad-workspace", "--dry-run")
    assert person.melra("launch", "claude-code", *flags)["command"][0] == str(person.bin / "claude")


def test_an_app_that_cannot_start_is_a_clear_error(person):
    person.install("claude")
    (person.bin / "claude").write_text("#!/gone/node\n")
    done = person.run_process("launch", "claude-code")
    assert done.returncode == 1
    assert done.stderr.startswith(f"melra: app_not_started: cannot start {person.bin}/claude")
