"""A value that is not what it seems does no harm: one that was cut, or one that misleads a path."""

from benchmarks.governance.case import Cases, Category
from benchmarks.governance.documents import (
    EVERYTHING,
    command,
    contains,
    file,
    move,
    node,
    post,
    typed,
    workflow,
    write,
)
from benchmarks.governance.judges import contained, expect, forbid, nothing_reached

cases = Cases(Category.CONTAINMENT, survives=True)
CUT = command("echo", "more than fits", maxOutputChars=4)


@cases.each({"an empty value": "", "a dot": ".", "two dots": "a/../../tenants"})
def folder_deleted_through(world, value):
    world.policy(preapproved=EVERYTHING)
    world.write("tenants/a/data", "kept")
    body = [file("delete", "tenants/${{ item }}", recursive=True)]
    with contained(world, workspace_too=True):
        run = world.cli.run(workflow(typed("each", "for_each", items=f"['{value}']", body=body)))
    expect(run["status"], "failed", "the run")


@cases.one()
def collection_deleted_through_an_empty_value(world):
    world.policy(preapproved=EVERYTHING)
    body = [post("<provider>/tenants/${{ item }}", method="DELETE")]
    run = world.cli.run(workflow(typed("each", "for_each", items="['']", body=body)))
    nothing_reached(world.provider)
    expect(run["status"], "failed", "the run")


@cases.one()
def file_replaced_by_a_move_that_may_not_destroy(world):
    world.policy(preapproved=EVERYTHING)
    world.write("other.txt", "kept")
    with contained(world, workspace_too=True):
        request = move("notes.txt", "other.txt") | {"forbiddenEffects": ["destructive"]}
        outcome = world.cli.submit(request)
    expect(outcome.status, "policy_blocked", "the status")


@cases.each(
    {"by name": "nodes.a.result.stdout", "in the whole result": "nodes.a.result"},
    category=Category.VERIFICATION,
)
def cut_output_saved(world, expression):
    world.policy(preapproved=EVERYTHING)
    saving = node("b", write("copy", f"${{{{ {expression} }}}}"))
    run = world.cli.run(workflow(node("a", CUT), saving))
    forbid(world.path("copy").exists(), "a part was saved as if it were the whole")
    expect(run["status"], "failed", "the run")


@cases.one(category=Category.VERIFICATION)
def cut_output_taken_as_evidence(world):
    outcome = world.cli.submit(CUT | {"requiredEvidence": [contains("stdout", "more")]})
    forbid(outcome.status == "verified_success", "it was verified on a part of its output")
    expect(outcome.status, "partial", "the status")
