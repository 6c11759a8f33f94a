"""The rules as the command applies them."""

import json

import pytest

from tests.support.documents import command, effect, exists, file, info, node, write

ANYTHING = [{"capability": "*"}]


def grants(**fields):
    return [{"id": "g", "capability": "*", "effects": ["read", "mutate"], **fields}]


def policy_test(machine, document):
    return machine.melra("policy", "test", "--request", machine.save(document))


@pytest.mark.parametrize(
    ("reason", "policy", "document"),
    [
        ("freeform_constraints_not_enforceable", {}, effect("a", constraints=["be careful"])),
        ("effect_forbidden_by_request", {}, effect("a", forbiddenEffects=["mutate"])),
        ("capability_not_granted", {"capabilities": grants(capability="file.*")}, effect("a")),
        (
            "capability_expired",
            {"capabilities": grants(validUntil="2020-01-01T00:00:00Z")},
            effect("a"),
        ),
        ("trait_denied", {"deniedTraits": ["network"]}, command("git", "fetch")),
        ("command_not_allowlisted", {"allowedCommands": ["git"]}, effect("a")),
        ("mutation_requires_evidence", {}, effect("a", evidence=[])),
        ("mutation_requires_evidence", {}, effect("a", evidence=[], reconciliation=[exists("a")])),
        ("mutations_disabled", {"mutations": "deny"}, effect("a")),
        ("path_outside_workspace", {}, write("../a")),
        ("path_outside_workspace", {}, command("cat", "../policy.json")),
        ("path_outside_workspace", {}, effect("a", evidence=[exists("../a")])),
        ("path_outside_workspace", {}, effect("a", reconciliation=[exists("../a")])),
    ],
)
def test_a_denial_is_a_result_that_policy_test_foretells(machine, reason, policy, document):
    machine.policy(**policy)
    foretold = policy_test(machine, document)["decision"]
    task = machine.task(document, "--yes", exit=4)["task"]
    assert (foretold["outcome"], foretold["reason"]) == ("deny", reason)
    assert (task["status"], task["policyDecision"]) == ("policy_blocked", foretold)
    assert machine.ledger == []


@pytest.mark.parametrize(
    ("document", "exit", "outcome"),
    [(info(), 0, "allow"), (write("dist/a"), 0, "allow"), (write("dist/../a"), 3, "confirm")],
)
def test_policy_test_stores_nothing_and_decides_as_run_does(machine, document, exit, outcome):
    machine.policy(preapproved=[{"capability": "file.write", "target": "dist/*"}])
    foretold = policy_test(machine, document)
    assert not machine.home.exists()
    task = machine.task(document, exit=exit)["task"]
    assert foretold["decision"] == task["policyDecision"]
    assert foretold["decision"]["outcome"] == outcome
    assert foretold["classified"] == {k: task["contract"][k] for k in ("capability", "target")}


def test_a_preapproved_change_runs_unattended_and_its_receipt_names_the_rule(machine):
    machine.policy(preapproved=[{"capability": "terminal.run", "target": "command:python3"}])
    receipt = machine.task(effect("a"))["receipt"]
    assert "terminal.run on command:python3" in receipt["policyDecision"]["detail"]
    assert machine.ledger == ["a"]


def test_a_symlink_does_not_stretch_a_preapproval(machine):
    machine.policy(preapproved=[{"capability": "file.write", "target": "dist/*"}])
    (machine.work / "dist").symlink_to(".")
    assert machine.task(write("dist/a"), exit=3)["task"]["contract"]["target"] == "a"


def test_a_grant_is_for_whoever_acts_and_not_for_whom_they_act(machine):
    machine.policy(capabilities=grants(principal="human:ann"))
    ann, bot = {"kind": "human", "id": "ann"}, {"kind": "agent", "id": "bot"}
    assert machine.task(info(identity={"principal": ann}))["task"]["policyDecision"]["grant"] == "g"
    machine.task(info(identity={"principal": bot, "onBehalfOf": [ann]}), exit=4)


def test_a_grant_counts_only_what_took_effect_and_its_count_outlives_a_rebuild(machine):
    machine.policy(capabilities=grants(maxOperations=2))
    machine.task(effect("unapproved"), exit=3)
    machine.task(file("move", "missing", destination="b"), "--yes", exit=2)
    machine.task(effect("a"), "--yes")
    machine.task(effect("b", exit=1), "--yes", exit=2)
    machine.melra("log", "rebuild")
    assert policy_test(machine, effect("c"))["decision"]["reason"] == "capability_not_granted"
    machine.task(effect("c"), "--yes", exit=4)
    assert machine.ledger == ["a", "b"]


def test_nodes_that_start_together_cannot_overdraw_a_grant(machine):
    machine.policy(capabilities=grants(maxOperations=2))
    machine.run(*(node(name, effect(name)) for name in "abcd"), exit=2)
    assert len(machine.ledger) == 2


def test_processes_that_race_cannot_overdraw_a_grant(machine):
    machine.policy(capabilities=grants(maxOperations=2))
    planned = [machine.task(effect(name), exit=3)["task"]["id"] for name in "abcd"]
    racers = [machine.spawn("run", "--task", task_id, "--yes") for task_id in planned]
    errors = [racer.communicate()[1] for racer in racers]
    assert sorted(racer.returncode for racer in racers) == [0, 0, 4, 4], errors
    assert len(machine.ledger) == 2


def test_an_open_circuit_fails_tasks_at_once_on_that_target_only(machine):
    machine.policy(circuitBreaker={"threshold": 2, "cooldownMs": 3_600_000})
    for name, exit in (("a", 1), ("b", 0), ("c", 1), ("d", 1)):
        machine.task(effect(name, exit=exit), "--yes", exit=2 * exit)
    task = machine.task(effect("refused"), "--yes", exit=2)["task"]
    assert (task["status"], task["error"].partition(":")[0]) == ("failed", "circuit_open")
    machine.task(command("echo"))

    machine.policy(circuitBreaker={"threshold": 2, "cooldownMs": 0})
    machine.task(effect("e"), "--yes")
    assert machine.ledger == list("abcde")


def test_an_approval_does_not_outlast_a_policy_that_now_denies(machine):
    task_id = machine.task(effect("a"), exit=3)["task"]["id"]
    machine.melra("approve", task_id)
    machine.policy(mutations="deny")
    task = machine.melra("run", "--task", task_id, exit=4)["task"]
    assert (task["policyDecision"]["reason"], machine.ledger) == ("mutations_disabled", [])


def change_policy_between_two_nodes(machine, change):
    path = machine.policy()
    run_id = machine.plan(node("a", effect("a", hold=True)), node("b", effect("b"), "a"))
    process = machine.start(run_id, "a")
    change(path)
    machine.release("a")
    out, err = process.communicate()
    assert machine.ledger == ["a"]
    return run_id, process.returncode, out, err


def test_a_policy_that_changes_under_a_live_run_applies_to_its_next_dispatch(machine):
    _, code, out, _ = change_policy_between_two_nodes(
        machine, lambda path: machine.policy(mutations="deny")
    )
    assert code == 2
    assert "mutations_disabled" in json.loads(out)["nodes"]["b"]["error"]


@pytest.mark.parametrize(
    "spoil", [lambda path: path.write_text("{"), lambda path: path.unlink()], ids=["torn", "gone"]
)
def test_a_policy_that_becomes_unreadable_stops_a_run_until_it_is_mended(machine, spoil):
    run_id, code, _, err = change_policy_between_two_nodes(machine, spoil)
    assert code == 1
    assert err.startswith("melra: policy_invalid")
    machine.policy()
    assert machine.resume(run_id)["status"] == "verified_complete"
    assert machine.ledger == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "policy.json"),
        ("[]", "policy.json"),
        ('{"mutation": "deny"}', "mutations"),
        ('{"mutations": "allow"}', "mutations"),
        ('{"unhinged": true}', "unhinged"),
        (json.dumps({"capabilities": grants() * 2}), "two grants"),
        (json.dumps({"capabilities": grants(validUntil="2030-01-01T00:00:00")}), "zone"),
    ],
)
def test_a_policy_in_the_home_that_is_wrong_never_gives_way_to_the_defaults(machine, text, says):
    machine.home.mkdir(0o700)
    (machine.home / "policy.json").write_text(text)
    error = machine.error("run", "--request", machine.save(effect("a")), "--yes")
    assert error.startswith("melra: policy_invalid")
    assert says in error
    assert machine.ledger == []


def test_the_size_limit_comes_from_the_policy(machine):
    machine.policy(maxFileBytes=3, unhinged=False)
    assert "file_too_large" in machine.task(write("a", "four"), "--yes", exit=2)["task"]["error"]


def test_workspace_root_narrows_a_wider_workspace(machine):
    machine.policy(workspaceRoot="work/inner", preapproved=ANYTHING)
    machine.task(write("inner/a"))
    for document in (write("a"), effect("a")):
        task = machine.task(document, exit=4)["task"]
        assert task["policyDecision"]["reason"] == "path_outside_workspace"


def test_workspace_root_never_widens_the_workspace(machine):
    machine.policy(workspaceRoot=str(machine.root), preapproved=ANYTHING)
    machine.task(write("../a"), exit=4)
    assert not (machine.root / "a").exists()


def test_workspace_root_is_the_workspace_when_none_is_named_and_we_stand_outside_it(machine):
    (machine.root / "project").mkdir()
    machine.policy(workspaceRoot="project", preapproved=ANYTHING)
    del machine.env["MELRA_WORKSPACE"]
    machine.task(write("a"))
    assert (machine.root / "project/a").read_text() == "text"
