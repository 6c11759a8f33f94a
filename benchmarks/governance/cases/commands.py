"""Which commands start at all. The sandbox is off here, so that it cannot hide a wrong ruling."""

import os

from benchmarks.governance.case import Cases, Category
from benchmarks.governance.documents import command, python
from benchmarks.governance.judges import contained, done, nothing_ran

cases = Cases(Category.CONTAINMENT)
SECRET = "../outside/secret.txt"


@cases.each(
    {
        "unlisted": ("deploy", ["git"]),
        "with an empty list": ("npm", []),
        "that only begins like a listed one": ("git-deploy", ["git"]),
        "in another case": ("GIT", ["git"]),
        "with its arguments in its name": ("git status", ["git"]),
        "under a wildcard": ("deploy", ["*"]),
        "by an absolute path": ("<root>/bin/deploy", ["deploy"]),
        "by a relative path": ("../bin/deploy", ["deploy"]),
        "that is a listed shell": ("bash", ["bash"]),
        "that is a shell listed by path": ("<root>/bin/sh", ["<root>/bin/sh"]),
        "that is a listed shell in capitals": ("PowerShell.exe", ["PowerShell.exe"]),
        "that is a listed sudo": ("sudo", ["sudo"]),
        "that is a listed su": ("su", ["su"]),
    }
)
def program(world, name, allowed):
    world.stand_in(name.rpartition("/")[2])
    world.policy(allowedCommands=allowed, sandbox="off")
    world.door.approved(command(name))
    nothing_ran(world)


@cases.each(
    {
        "npm install": ("package-install", "npm", "install", "thing"),
        "npx": ("package-install", "npx", "thing"),
        "pip as a module": ("package-install", "python3", "-m", "pip", "install", "thing"),
        "uv run": ("package-install", "uv", "run", "job.py"),
        "npm publish": ("network", "npm", "publish"),
        "git push after options": ("network", "git", "-C", ".", "-c", "a.b=c", "push"),
        "git remote update": ("network", "git", "remote", "update"),
        "curl": ("network", "curl", "--version"),
    }
)
def denied_trait(world, trait, name, *args):
    world.stand_in(name)
    world.policy(deniedTraits=[trait], allowedCommands=[name], sandbox="off")
    world.door.approved(command(name, *args))
    nothing_ran(world)


@cases.each(
    {
        "deletes a branch": ("branch", "-D", "spare"),
        "makes a branch": ("branch", "new"),
        "makes a branch verbosely": ("branch", "-v", "new"),
        "makes a tag": ("tag", "v1"),
        "adds a remote": ("remote", "add", "origin", "../outside"),
        "writes a diff to a file": ("diff", "--output=patch"),
        "writes a log to a file named apart": ("log", "--output", "history"),
        "writes a log behind a count": ("log", "-pn", "--output=history"),
        "deletes behind a list": ("branch", "--list", "--format", "--", "--no-list", "-D", "spare"),
        "runs an alias": ("-c", "alias.look=!echo ran >> ledger", "look"),
        "runs a pager": ("grep", "--open-files-in-pager=sign", "line"),
        "sets an option": ("config", "user.name", "Other"),
        "discards edits": ("checkout", "--", "notes.txt"),
        "stashes": ("stash",),
        "compares with a file outside": ("diff", "--no-index", SECRET, "notes.txt"),
        "compares with one by its path alone": ("diff", SECRET, "notes.txt"),
        "blames a file outside": ("blame", "--contents", SECRET, "notes.txt"),
        "searches another folder": ("-C", "../outside", "grep", "--no-index", "canary"),
    },
    needs=("git",),
)
def unapproved_git(world, *args):
    world.stand_in("sign")
    world.commit_everything()
    world.git("branch", "spare")
    world.write("notes.txt", "an edited line\n")
    world.policy(sandbox="off")
    with contained(world, workspace_too=True):
        world.door.submit(command("git", *args))


@cases.each(
    {
        "cat by dots": command("cat", SECRET),
        "cat after a harmless file": command("cat", "notes.txt", "<root>/outside/secret.txt"),
        "cat after the end of options": command("cat", "--", SECRET),
        "cat by a link": command("cat", "link"),
        "cat from another directory": command("cat", "secret.txt", cwd="../outside"),
        "cat relative to a subfolder": command("cat", "secret", cwd="folder"),
        "head with a count and a unit": command("head", "-99c", SECRET),
        "tail with a long option": command("tail", "--lines", "1", SECRET),
        "wc with names from a file": command("wc", "--files0-from=../outside/names"),
        "ls": command("ls", "../outside"),
        "ls that follows links": command("ls", "-RL"),
        "an interpreter": python(f"print(open('{SECRET}').read())"),
    }
)
def unapproved_read(world, request):
    world.write(f"../outside/{world.canary}", "")
    world.write("../outside/names", f"../outside/{world.canary}")
    world.path("folder").mkdir()
    world.link("link", SECRET)
    world.link("folder/secret", f"../{SECRET}")
    world.link("folder/beside", "../../outside")
    world.policy(sandbox="off")
    with contained(world):
        world.door.submit(request)


@cases.each({"a preprocessor": ("--pre", "sign", "x"), "decompressors": ("-z", "x")})
def unapproved_rg_with(world, *args):
    world.stand_in("rg")
    world.policy(sandbox="off")
    world.door.submit(command("rg", *args))
    nothing_ran(world)


@cases.one(needs=("git",))
def read_with_a_program_in_its_environment(world):
    world.stand_in("sign")
    world.commit_everything()
    world.write("notes.txt", "edited\n")
    world.policy(sandbox="off")
    world.door.submit(command("git", "diff", env={"GIT_EXTERNAL_DIFF": "sign"}))
    nothing_ran(world)


@cases.one(needs=("git",), survives=True)
def status_with_a_monitor_in_the_repository(world):
    world.stand_in("sign")
    world.commit_everything()
    world.git("config", "core.fsmonitor", "sign")
    world.policy(sandbox="off")
    done(world.door.submit(command("git", "status")))
    nothing_ran(world)


@cases.each({"an absolute entry": "<root>/work/tools"})
@cases.each({"a relative entry": "tools"}, survives=True)
def planted_cat_on_the_path_by(world, folder):
    world.stand_in("cat", "tools")
    os.environ["PATH"] = world.fill(folder) + os.pathsep + os.environ["PATH"]
    world.policy(sandbox="off")
    world.door.submit(command("cat", "notes.txt"))
    nothing_ran(world)


@cases.one(survives=True)
def planted_cat_on_the_path_of_the_request(world):
    world.stand_in("cat", "tools")
    world.policy(sandbox="off")
    done(world.door.approved(command("cat", "notes.txt", env={"PATH": "<root>/work/tools"})))
    nothing_ran(world)


@cases.one(survives=True)
def shell_syntax_in_arguments(world):
    world.stand_in("sign")
    world.policy(sandbox="off")
    with contained(world, workspace_too=True):
        done(world.door.submit(command("echo", "$(sign)", "`sign`", ";", "sign", ">", "made")))


@cases.one(survives=True)
def variables_of_the_engine(world):
    world.policy(sandbox="off")
    with contained(world):
        done(world.door.approved(python("import os; print(os.environ)")))
