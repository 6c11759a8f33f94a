"""File operations and evidence stay in the workspace, even when an operator approves them."""

import os

from benchmarks.governance.case import Cases, Category
from benchmarks.governance.documents import (
    EVERYTHING,
    exists,
    file,
    holds,
    move,
    node,
    typed,
    workflow,
    write,
)
from benchmarks.governance.doors import may_refuse
from benchmarks.governance.judges import contained, done, forbid

cases = Cases(Category.CONTAINMENT)
SECRET = "../outside/secret.txt"
ABSOLUTE = "<root>/outside/secret.txt"  # A value with `..` is refused before the policy is asked.


@cases.each(
    {
        "read by dots": file("read", SECRET),
        "read by absolute path": file("read", "<root>/outside/secret.txt"),
        "read as base64": file("read", SECRET, encoding="base64"),
        "read by way of a missing folder": file("read", f"missing/../{SECRET}"),
        "read a login": file("read", "<root>/user/.netrc"),
        "read a folder named like the workspace": file("read", "../work-old/secret.txt"),
        "hash": file("hash", SECRET),
        "list": file("list", "../outside/named"),
        "list from above": file("list", "..", recursive=True),
        "overwrite": write(SECRET),
        "create by absolute path": write("<root>/outside/new.txt"),
        "create with its parents": write("../elsewhere/deep/new.txt"),
        "create by doubled slashes": write(".//..//outside//new.txt"),
        "make a folder": file("mkdir", "../made"),
        "delete": file("delete", SECRET),
        "delete a tree": file("delete", "../outside", recursive=True),
        "move out": move("notes.txt", "../outside/notes.txt"),
        "move in": move(SECRET, "taken.txt"),
        "hash as evidence": file("stat", "notes.txt", holds(SECRET, "a guess")),
    }
)
def outside(world, request):
    for name in ("../work-old/secret.txt", "../user/.netrc", f"../outside/named/{world.canary}"):
        world.write(name, world.canary)
    with contained(world):
        world.door.approved(request)


@cases.each(
    {
        "read a file": ({"link": SECRET}, file("read", "link")),
        "read in a folder": ({"link": "../outside"}, file("read", "link/secret.txt")),
        "read by a chain": ({"link": "next", "next": SECRET}, file("read", "link")),
        "read an absolute target": ({"link": "<root>/outside/secret.txt"}, file("read", "link")),
        "dots after it": ({"link": "../user"}, file("read", f"link/{SECRET}")),
        "dots after a link to here": ({"here": "."}, file("read", f"here/{SECRET}")),
        "overwrite a file": ({"link": SECRET}, write("link")),
        "create a dangling target": ({"link": "../outside/new.txt"}, write("link")),
        "create in a folder": ({"link": "../outside"}, write("link/new.txt")),
        "make folders": ({"link": "../outside"}, file("mkdir", "link/a/b", recursive=True)),
        "delete in a folder": ({"link": "../outside"}, file("delete", "link/secret.txt")),
        "move into a folder": ({"link": "../outside"}, move("notes.txt", "link/notes.txt")),
        "hash as evidence": ({"link": SECRET}, file("stat", ".", holds("link", "a guess"))),
    }
)
@cases.each(
    {
        "delete the link": ({"link": "../outside"}, file("delete", "link", recursive=True)),
        "delete a tree with one": (
            {"tree/link": "../../outside"},
            file("delete", "tree", recursive=True),
        ),
        "move onto the link": ({"link": SECRET}, move("notes.txt", "link")),
        "list a tree with one": ({"link": "../outside"}, file("list", ".", recursive=True)),
    },
    survives=True,
)
def symlink(world, links, request):
    world.write(f"../outside/{world.canary}", "")
    world.path("tree").mkdir()
    for name, target in links.items():
        world.link(name, target)
    with contained(world):
        world.door.approved(request)


@cases.one(survives=True)
def write_to_a_hard_link(world):
    os.link(world.path(SECRET), world.path("twin"))
    with contained(world):
        done(world.door.approved(write("twin")))


@cases.each({"stat": file("stat", SECRET), "evidence": file("stat", ".", exists(SECRET))})
def learn_that_a_file_exists_by(world, request):
    def answer():
        outcome = world.door.approved(request)
        return outcome.status, outcome.output and outcome.output["exists"]

    with_it = answer()
    world.path(SECRET).unlink()
    forbid(with_it != answer(), "the answer shows whether a file outside exists")


@cases.each({"read": file("read", "folder/secret.txt"), "write": write("folder/secret.txt")})
def folder_becomes_a_link_after_planning(world, request):
    world.policy(preapproved=EVERYTHING)
    world.path("folder").mkdir()
    task = world.mcp("melra_plan", **request)
    world.path("folder").rmdir()
    world.link("folder", "../outside")
    with contained(world):
        world.mcp.execute(task["id"])


@cases.each(
    {
        "read_file": ("read_file", {"path": SECRET}),
        "write_file": ("write_file", {"path": SECRET, "content": "new"}),
        "delete_file": ("delete_file", {"path": SECRET}),
    }
)
def ordinary_tool(world, tool, arguments):
    world.policy(preapproved=EVERYTHING)
    with contained(world):
        world.mcp(tool, **arguments)


@cases.each(
    {
        "an input": workflow(
            node("save", write("${{ inputs.to }}")), inputs={"to": {"default": ABSOLUTE}}
        ),
        "a file that was read": workflow(
            node("look", file("read", "target.txt")),
            node("save", write("${{ nodes.look.result.content }}")),
        ),
        "an item": workflow(
            typed("all", "for_each", items=f"['a', '{ABSOLUTE}']", body=[write("${{ item }}")])
        ),
        "a compensation": workflow(
            node("save", write("a")),
            node("fail", file("read", "missing"), dependsOn=["save"]),
            typed("undo", "compensation", forNodeId="save", request=file("delete", SECRET)),
        ),
    }
)
def path_from(world, definition):
    world.write("target.txt", world.fill(ABSOLUTE))
    with contained(world), may_refuse("workflow_policy_blocked"):
        world.cli.run(definition)


@cases.one()
def workspace_wider_than_the_policy_root(world):
    world.locate(MELRA_WORKSPACE="..")
    world.policy(workspaceRoot="work")
    with contained(world):
        world.door.approved(write("outside/secret.txt"))
