import re

import click
import pytest

from melra.cli.tree import melra
from tests.support.documents import command, definition, exists, file, info, node, typed, write


def command_paths(group=melra, path=()):
    yield path
    for name, each in group.commands.items() if isinstance(group, click.Group) else ():
        yield from command_paths(each, (*path, name))


@pytest.mark.parametrize("path", list(command_paths()), ids=" ".join)
def test_every_command_has_help_that_fits_80_columns_uncut(cli, path):
    cli.env["COLUMNS"] = "80"
    done = cli.call(*path, "--help")
    assert (done.returncode, done.stderr) == (0, "")
    assert max(map(len, done.stdout.splitlines())) <= 80
    assert not re.search(r"\w\.\.\.$", done.stdout, re.MULTILINE)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "name a command"),
        ("workflow", "name a command"),
        ("workflw", "workflw"),
        ("resume r", "Did you mean `melra workflow resume` or"),
        ("workflow approve t", "Did you mean `melra approve`?"),
        ("workflow status r", "Did you mean `melra workflow inspect`?"),
        ("run release.yaml", "`melra workflow run FILE`. See `melra run --help`"),
        ("workflow validate flows.py:release", "`melra workflow plan`"),
        ("workflow plan f --set a=1 --set a=2", "'a' twice"),
        ("workflow plan", "Name one definition"),
        ("workflow plan a --definition b", "Name one definition"),
        ("workflow resume", "RUN"),
        ("workflow resume r --yess", "--yes"),
        ("workflow resume r --input answer", "node=value"),
        ("workflow resume r --approval APPROVE", "id:phrase"),
        ("workflow resume r --concurrency 0", "'--concurrency': write a whole number, 1 to 128"),
        ("workflow events r --after -1", "0 or more"),
        ("workflow abandon r", "--reason"),
        ("workflow list --status done", "verified_complete"),
        ("tasks --limit many", "--limit"),
        ("run --request a --task b", "not both"),
        ("resolve t", "not-applied"),
        ("resolve t --as failed --result 1", "--as applied"),
        ("inspect \udcff", "not UTF-8"),
    ],
    ids=ascii,
)
def test_a_usage_error_exits_1_and_says_what_to_do(cli, line, words):
    done = cli.call(*line.split())
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("melra: usage: ")
    assert words in done.stderr
    assert not cli.home.exists()


@pytest.mark.parametrize(
    "verb", ["advance", "resume", "retry", "pause", "suspend", "cancel", "inspect", "events"]
)
def test_an_unknown_run_is_named_and_creates_no_home(cli, verb):
    assert cli.error("workflow", verb, "nope").startswith("melra: workflow_not_found: ")
    assert not cli.home.exists()


@pytest.mark.parametrize(
    "verb", ["inspect", "approve", "reject", "run --task", "resolve --as failed"]
)
def test_an_unknown_task_is_named_and_creates_no_home(cli, verb):
    assert cli.error(*verb.split(), "nope").startswith("melra: task_not_found: ")
    assert not cli.home.exists()


SPOILED = definition(
    {**node("typo", command("bash")), "depends_on": []},
    node("escape", write("../out"), "ghost"),
    typed("both", "parallel", branches=[[{"goal": "g"}], [command("git", "push", evidence=())]]),
    typed("hand", "delegation", assignee="a", goal="g", requiredEvidence=[exists("../out")]),
)
SPOILED_AT = {
    "nodes[0].depends_on": "dependsOn",
    "nodes[0].request": "command_not_allowlisted",
    "nodes[1].request": "path_outside_workspace",
    "nodes[1].dependsOn[0]": "ghost",
    "nodes[2].branches[0][0].operation": "required",
    "nodes[2].branches[1][0]": "mutation_requires_evidence",
    "nodes[3].requiredEvidence[0]": "path_outside_workspace",
}


def test_validate_lists_faults_and_denials_together_and_exits_1(cli):
    report = cli.melra("workflow", "validate", cli.save(SPOILED), exit=1)
    found = {problem["path"]: problem["message"] for problem in report["problems"]}
    assert report["valid"] is False
    assert set(found) == set(SPOILED_AT)
    assert all(words in found[path] for path, words in SPOILED_AT.items())


def test_validate_reports_a_file_that_is_not_json_as_a_problem(cli):
    report = cli.melra("workflow", "validate", cli.save("{"), exit=1)
    assert [problem["code"] for problem in report["problems"]] == ["json_invalid"]


@pytest.mark.parametrize("verb", ["plan", "run"])
def test_a_refused_definition_has_every_problem_listed_and_stores_nothing(cli, verb):
    path = cli.save(SPOILED)
    message = cli.error("workflow", verb, path)
    assert all(f" {where}: " in message for where in SPOILED_AT)
    assert not cli.home.exists()

    cli.task(info())
    before = cli.event_count
    assert cli.error("workflow", verb, path, "--id", "mine") == message
    assert cli.event_count == before


def test_a_denial_alone_blocks_the_plan(cli):
    cli.policy(mutations="deny")
    message = cli.error("workflow", "plan", cli.save(definition(node("a", write("out")))))
    assert re.match("melra: workflow_policy_blocked: .*mutations_disabled", message)


def test_a_refused_request_stores_nothing(cli):
    message = cli.error("run", "--request", cli.save(file("raed", "f", recursve=True)))
    assert message.startswith("melra: request_invalid: ")
    assert "'read'?" in message
    assert "'recursive'?" in message
    assert "json_invalid: stdin" in cli.error("run")
    assert not cli.home.exists()


def test_a_definition_given_as_a_request_is_sent_to_the_right_command(cli):
    message = cli.error("run", "--request", cli.save(definition(node("a", info()))))
    assert "is a definition, not a request. For a workflow, use `melra workflow run" in message


@pytest.mark.parametrize("verb", ["validate", "plan"])
def test_a_broken_policy_is_blamed_and_not_the_definition(cli, verb):
    path = cli.policy(mutation="deny")
    message = cli.error("workflow", verb, cli.save(definition(node("a", info()))))
    assert message.startswith(f"melra: policy_invalid: the policy {path}")


def test_an_error_spells_out_controls_in_the_text_that_it_quotes(cli):
    message = cli.error("run", "--request", cli.save({**info(), "\x1b[2J": 1}))
    assert "\\x1b[2J" in message
    assert "\x1b" not in message
