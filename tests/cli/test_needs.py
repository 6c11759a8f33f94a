"""A definition's `needs`: who may allow them, for how long, and what the policy rules out."""

import socket

import pytest

import melra
from melra.api.approval_queue import ApprovalQueue
from melra.engine.definitions import draft_run
from melra.engine.runtime import Runtime
from melra.engine.settings import Settings
from melra.errors import InvalidDocument, Refused
from melra.policy.model import DEFAULT_COMMANDS
from tests.support.documents import command, definition, effect, node, typed
from tests.support.machine import last_task, require, until

TOUCH = node("a", command("touch", "made"))
FOR_TOUCH = {"commands": ["touch"]}
GRANT = {"id": "all", "capability": "*", "effects": ["read", "mutate"]}


@pytest.fixture
def touching(cli):
    return cli.save(definition(TOUCH, needs=FOR_TOUCH))


@pytest.fixture
def beside(cli):
    (folder := cli.root / "beside").mkdir()
    return folder


def writing(path):
    return node("a", command("python3", "-S", "-c", f"open({str(path)!r}, 'w')"))


def test_a_denial_that_needs_could_cure_says_so(cli):
    path = cli.save(definition(TOUCH))
    assert "needs: {commands: [touch]}" in cli.error("workflow", "run", path)
    cli.policy(allowedCommands=["git"])
    assert "needs:" not in cli.error("workflow", "run", path)


@pytest.mark.parametrize("verb", [["run", "--yes"], ["plan"], ["enqueue"]], ids=lambda v: v[0])
def test_with_no_terminal_only_the_flag_allows_them(cli, touching, verb):
    refusal = cli.error("workflow", *verb, touching)
    assert "to run touch. Allow that for this run with --allow-needs" in refusal
    assert not cli.home.exists()
    run = cli.melra("workflow", *verb, touching, "--allow-needs")
    assert cli.resume(run["id"])["status"] == "verified_complete"
    assert (cli.work / "made").exists()
    assert "not in allowedCommands" in cli.error("workflow", "run", cli.save(definition(TOUCH)))


def test_allowing_them_approves_no_change(cli, touching):
    cli.melra("workflow", "run", touching, "--allow-needs", exit=3)
    assert not (cli.work / "made").exists()


def test_the_console_shows_them_with_a_commands_check(cli):
    check = {"type": "command_succeeds", "command": "ls", "args": ["a b"], "env": {"A": "1"}}
    touch = command("touch", "a b", reconciliation=[check], repeatable=True)
    path = cli.save(definition(node("a", touch), needs=FOR_TOUCH))
    run = cli.melra("workflow", "run", path, "--allow-needs", exit=3)
    with Runtime(Settings(cli.home, cli.work)) as runtime:
        (sheet,) = ApprovalQueue(runtime, "me").show_all([last_task(run, "a")])
    shown = {each["name"]: each["items"][0]["text"] for each in sheet["operation"] + sheet["terms"]}
    assert shown["its run may"] == "run touch"
    assert (shown["check"], shown["repeatable"]) == ("A=1 ls 'a b'", "true")


def test_what_the_policy_meets_asks_for_nothing(cli, beside):
    allows = {"write": [str(beside)], "read": ["~/.ssh"], "network": ["git"]}
    cli.policy(allowedCommands=["git", "python3"], sandboxAllows=allows, sandbox="required")
    needs = {"commands": ["git"], "write": ["../beside/x", "dist"], "read": ["~/.ssh/id"]}
    path = cli.save(definition(typed("a", "checkpoint"), needs=needs | {"network": ["git"]}))
    assert "needs" not in cli.melra("workflow", "validate", path)
    assert cli.melra("workflow", "plan", path)["status"] == "planned"


def test_they_open_the_sandbox_for_that_run_alone(cli, beside):
    require("bwrap", "bubblewrap")
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"import socket; socket.create_connection({server.getsockname()})"
        online = node("b", command("python3", "-S", "-c", connect))
        needs = {"write": ["../beside"], "network": True}
        path = cli.save(definition(writing(beside / "x"), online, needs=needs))
        cli.melra("workflow", "run", path, "--yes", "--allow-needs")
        assert "needs.network" in cli.run(online, exit=2)["error"]
    assert "needs.write" in cli.run(writing(beside / "y"), exit=2)["error"]
    assert [each.name for each in beside.iterdir()] == ["x"]


def test_a_path_that_has_become_a_link_is_not_followed(cli, beside):
    require("bwrap", "bubblewrap")
    path = cli.save(definition(writing(beside / "x"), needs={"write": ["../beside"]}))
    run = cli.melra("workflow", "plan", path, "--allow-needs")
    beside.symlink_to(other := beside.rename(cli.root / "other"))
    cli.resume(run["id"], exit=2)
    assert not any(other.iterdir())


def test_what_the_policy_comes_to_deny_is_lost(cli, touching):
    run = cli.melra("workflow", "plan", touching, "--allow-needs")
    cli.policy(allowedCommands=["git"])
    assert "command_not_allowlisted" in cli.resume(run["id"], exit=2)["error"]


@pytest.mark.parametrize(
    ("policy", "needs", "why"),
    [
        ({"allowedCommands": list(DEFAULT_COMMANDS)}, FOR_TOUCH, "is complete"),
        ({"allowedCommands": list(DEFAULT_COMMANDS), "version": 2}, FOR_TOUCH, "is complete"),
        ({}, {"commands": ["/bin/bash"]}, "never allowed"),
        ({"mutations": "deny"}, FOR_TOUCH, '"mutations": "deny"'),
        ({"capabilities": [GRANT]}, FOR_TOUCH, "with grants"),
        ({"deniedTraits": ["network"]}, {"network": True}, "deniedTraits"),
        ({"deniedTraits": ["network"], "sandbox": "off"}, {"network": ["git"]}, "deniedTraits"),
        ({"allowedDomains": ["example.com"]}, {"network": True}, "allowedDomains"),
        ({"allowLocalhost": False}, {"network": True}, "allowLocalhost"),
        ({"sandbox": "required"}, {"network": True}, '"sandbox": "required"'),
        ({"sandbox": "required"}, {"read": ["~/.ssh"]}, '"sandbox": "required"'),
        ({"workspaceRoot": "work"}, {"write": ["../beside"]}, "workspaceRoot"),
        ({}, {"read": ["../home/payload.key"]}, "belongs to MELRA's home"),
        ({}, {"write": ["../policy.json"]}, "its policy"),
        ({}, {"write": [".."]}, "name something narrower"),
        ({}, {"write": [melra.__path__[0]]}, "MELRA's own code"),
        ({}, {"write": ["../nowhere"]}, "does not exist"),
        ({}, {"network": "git"}, "must be true, or a list of commands"),
        ({}, {"commands": ["${{ inputs.x }}"]}, "takes no expressions"),
    ],
)
def test_nothing_is_granted_against_the_policy(cli, beside, policy, needs, why):
    cli.policy(**policy)
    path = cli.save(definition(typed("a", "checkpoint"), needs=needs))
    refusal = cli.error("workflow", "plan", path, "--allow-needs")
    assert why in refusal
    assert f"needs.{next(iter(needs))}" in refusal


def test_a_credential_is_never_opened(cli, beside):
    (beside / "token").write_text("a-long-enough-token")
    source = {"source": {"file": "beside/token"}, "inject": {"header": "X"}, "hosts": ["a.example"]}
    cli.policy(credentials={"it": source})
    for needs in ({"read": ["../beside/token"]}, {"write": ["../beside"]}):
        path = cli.save(definition(typed("a", "checkpoint"), needs=needs))
        assert "a credential's file" in cli.error("workflow", "plan", path, "--allow-needs")


@pytest.mark.parametrize(
    ("variable", "why"),
    [({"MELRA_MODE": "enforced"}, "enforced mode"), ({"MELRA_NO_INTERPRETERS": "1"}, "complete")],
)
def test_the_environment_can_rule_them_out(cli, touching, variable, why):
    cli.policy(sandbox="off")
    planned = cli.melra("workflow", "plan", touching, "--allow-needs")
    cli.env |= variable
    assert why in cli.error("workflow", "plan", touching, "--allow-needs")
    assert (
        "command_not_allowlisted" in cli.melra("workflow", "resume", planned["id"], exit=2)["error"]
    )


def test_a_servers_client_has_none(cli):
    raw = definition(TOUCH, needs=FOR_TOUCH)
    refusal = pytest.raises(InvalidDocument, match="a server's client cannot widen")
    with Runtime(Settings(cli.home, cli.work), serves=True) as runtime, refusal:
        draft_run(runtime, raw, "definition", None)


def test_python_must_opt_in_and_name_a_file(cli, touching):
    with cli.open_engine() as engine:
        with pytest.raises(Refused, match="allow_needs=True"):
            engine.plan(touching)
        with pytest.raises(InvalidDocument, match="only a definition in a file"):
            engine.plan(definition(TOUCH, needs=FOR_TOUCH), allow_needs=True)
        run_id = engine.plan(touching, allow_needs=True).id
        cli.resume(run_id)
        with pytest.raises(Refused, match=r"a fork of .* allow_needs=True"):
            engine.fork(run_id, "a")
        fork = engine.fork(run_id, "a", repeat=["a"], allow_needs=True)
    (cli.work / "made").unlink()
    cli.resume(fork.id)
    assert (cli.work / "made").exists()


def test_a_fork_and_a_trigger_take_the_flag_too(cli):
    path = cli.save(definition(TOUCH, needs=FOR_TOUCH, schedule={"every": 3600}))
    run = cli.melra("workflow", "run", path, "--yes", "--allow-needs")
    fork = ("workflow", "fork", run["id"], "--at", "a")
    for args in (fork, ("schedule", "trigger", "test", "--schedule", path)):
        assert "to run touch" in cli.error(*args)
        cli.melra(*args, "--allow-needs")
    assert len(cli.melra("workflow", "list")["workflows"]) == 3


def test_validate_and_a_dry_run_judge_as_if_they_were_allowed(cli, touching):
    assert cli.melra("workflow", "validate", touching)["needs"] == FOR_TOUCH
    dry = cli.melra("workflow", "run", touching, "--dry-run")
    assert (dry["needs"], dry["changes"][0]["asked"]) == (FOR_TOUCH, "now")


def test_a_worker_drives_a_schedule_with_them(cli):
    cli.policy(preapproved=[{"capability": "terminal.run"}])
    path = cli.save(definition(TOUCH, needs=FOR_TOUCH, schedule={"every": 1}))
    assert "--allow-needs" in cli.error("worker", "--schedule", path)
    cli.spawn("worker", "--schedule", path, "--allow-needs")
    until((cli.work / "made").exists)


def test_a_crash_test_finds_their_paths_beside_the_original(cli, beside):
    path = cli.save(definition(writing(beside / "x"), needs={"write": ["../beside"]}))
    trial = ("crashtest", path, "--yes", "--real-effects", "--max-points", "2")
    assert "--allow-needs" in cli.error(*trial)
    assert cli.melra(*trial, "--allow-needs")["status"] == "verified_complete"
    assert (beside / "x").exists()


def test_on_a_terminal_yes_does_not_cover_them(cli, terminal):
    path = cli.save(definition(TOUCH, node("b", effect("b")), needs=FOR_TOUCH))
    screen = terminal("workflow", "run", path, "--yes")
    assert "! run touch" in screen.answer("[N]o: ", "y")
    screen.finish()
    screen = terminal("workflow", "plan", path)
    assert "! run touch" in screen.answer("Allow that? [y/N] ", "")
    assert "nothing was stored" in screen.finish(exit=1)
