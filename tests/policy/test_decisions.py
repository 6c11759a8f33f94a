"""The pure rules: patterns, preapproval, grants and the circuit breaker."""

from datetime import UTC, datetime

import pytest

from melra.core.values import Classification, Effect, Risk
from melra.policy.breaker import TaskEnding, open_circuit
from melra.policy.decision import Case, decision_on
from melra.policy.grants import Usage
from melra.policy.model import CircuitBreaker, Grant, Policy, Preapproval
from melra.policy.patterns import matches

NOW = 1_000_000
WRITE = Classification("file.write", "dist/a", Effect.MUTATE, Risk.MEDIUM)
READ = Classification("file.read", "dist/a", Effect.READ, Risk.LOW)


def decide(operation, *, uses=0, principal="agent:local", **policy):
    case = Case(operation, principal, has_evidence=True)
    return decision_on(Policy(**policy), case, NOW, Usage(lambda grant: uses))


def run(name):
    return Classification("terminal.run", f"command:{name}", Effect.MUTATE, Risk.MEDIUM)


def grant(**fields):
    return Grant(**{"id": "g", "capability": "file.*", "effects": ("mutate",), **fields})


def at(milliseconds):
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ("dist/*", "dist/a/b\nc", True),
        ("dist/*", "distant/a", False),
        ("dist", "dist/a", False),
        ("*.md", "a.mdx", False),
        ("a.b", "axb", False),
        ("a", "A", False),
        ("a?", "ab", False),
        ("[ab]?", "[ab]?", True),
        ("[ab]", "a", False),
        ("*a" * 30 + "b", "a" * 4000, False),
    ],
    ids=range(10),
)
def test_only_a_star_is_special_in_a_pattern(pattern, text, expected):
    assert matches(pattern, text) is expected


def test_by_default_a_read_is_allowed_and_a_change_is_confirmed():
    assert (decide(READ).ruling, decide(WRITE).ruling) == ("allow", "confirm")


def test_the_default_commands_are_the_documented_ones():
    names = "cat echo git head ls pwd rg tail wc node npm npx pnpm python python3 pytest uv"
    assert set(Policy().allowed_commands) == set(names.split())


@pytest.mark.parametrize("name", ["sh", "bash", "zsh", "/bin/sh", "BASH", "pwsh.exe", "sudo", "su"])
def test_shells_and_sudo_are_denied_even_when_listed(name):
    assert decide(run(name), allowed_commands=(name,)).reason == "command_not_allowlisted"


@pytest.mark.parametrize(
    ("name", "ruling"),
    [("git", "confirm"), ("./git", "deny"), ("bin/tool", "confirm"), ("tool", "deny")],
)
def test_a_path_must_be_allowlisted_as_that_path(name, ruling):
    assert decide(run(name), allowed_commands=("git", "bin/tool")).ruling == ruling


def test_a_policy_that_requires_a_sandbox_runs_no_command_without_one():
    assert decide(run("git"), sandbox="required").ruling == "deny"


@pytest.mark.parametrize(
    ("capability", "target", "ruling"),
    [("file.*", "dist/*", "allow"), ("file.move", "*", "confirm"), ("*", "src/*", "confirm")],
)
def test_a_preapproval_needs_both_its_capability_and_its_target(capability, target, ruling):
    rules = (Preapproval(capability=capability, target=target),)
    assert decide(WRITE, preapproved=rules).ruling == ruling


@pytest.mark.parametrize(("destination", "covered"), [("dist/b", True), ("src/b", False)])
def test_a_rule_covers_a_move_only_if_it_covers_both_ends(destination, covered):
    move = Classification("file.move", "dist/a", Effect.MUTATE, Risk.MEDIUM, (), (destination,))
    rules = (Preapproval(capability="*", target="dist/*"),)
    assert (decide(move, preapproved=rules).ruling == "allow") is covered
    assert (decide(move, capabilities=(grant(target="dist/*"),)).ruling != "deny") is covered


def test_a_preapproval_overrides_no_denial():
    rules = (Preapproval(capability="*"),)
    assert decide(WRITE, preapproved=rules, mutations="deny").ruling == "deny"
    assert decide(run("curl"), preapproved=rules).ruling == "deny"
    assert decide(WRITE, preapproved=rules, capabilities=(grant(target="x"),)).ruling == "deny"


@pytest.mark.parametrize(
    ("fields", "denial"),
    [
        ({}, None),
        ({"capability": "terminal.*"}, "capability_not_granted"),
        ({"effects": ("read", "destructive")}, "capability_not_granted"),
        ({"target": "src/*"}, "capability_not_granted"),
        ({"principal": "agent:*"}, None),
        ({"principal": "human:*"}, "capability_not_granted"),
        ({"policy_version": "1"}, None),
        ({"policy_version": "2"}, "capability_not_granted"),
        ({"valid_until": at(NOW + 1)}, None),
        ({"valid_until": at(NOW)}, "capability_expired"),
        ({"max_operations": 3}, None),
        ({"max_operations": 2}, "capability_not_granted"),
    ],
)
def test_a_grant_holds_within_all_its_limits_and_does_not_replace_approval(fields, denial):
    decision = decide(WRITE, uses=2, capabilities=(grant(**fields),))
    if denial:
        assert (decision.ruling, decision.reason) == ("deny", denial)
    else:
        assert (decision.ruling, decision.grant) == ("confirm", "g")


def test_once_there_are_grants_even_a_read_needs_one():
    assert decide(READ, capabilities=(grant(),)).reason == "capability_not_granted"


def test_a_grant_that_has_lapsed_does_not_hide_one_that_holds():
    grants = (grant(valid_until=at(0)), grant(id="spent", max_operations=0), grant(id="live"))
    assert decide(WRITE, capabilities=grants).grant == "live"


@pytest.mark.parametrize(
    ("newest_first", "threshold", "age", "is_open"),
    [
        ("FFF", 3, 0, True),
        ("FFFs", 3, 999, True),
        ("FFF", 3, 1000, False),
        ("FF", 3, 0, False),
        ("FsFF", 3, 0, False),
        ("sFFF", 3, 0, False),
        ("FFF", 0, 0, False),
        ("FFF", 3, -5000, False),
    ],
)
def test_a_circuit_opens_on_failures_in_a_row_for_its_cooldown(
    newest_first, threshold, age, is_open
):
    trials = [TaskEnding(each == "F", NOW - age - n) for n, each in enumerate(newest_first)]
    found = open_circuit(CircuitBreaker(threshold=threshold, cooldown_ms=1000), "t", trials, NOW)
    assert (found and (found.fault.code, found.left_ms)) == (
        ("circuit_open", 1000 - age) if is_open else None
    )
