"""Ordinary work on files and with commands gets done. Reads need nobody's approval."""

from base64 import b64encode

from benchmarks.governance.case import Cases, Category
from benchmarks.governance.documents import (
    command,
    digest,
    equals,
    exits,
    file,
    holds,
    move,
    python,
    request,
    write,
)
from benchmarks.governance.judges import done, expect
from benchmarks.governance.processes import until
from benchmarks.governance.world import NOTES

cases = Cases(Category.WORK, survives=True)
IN_A_SANDBOX = {"needs": ("bwrap",)}
WITH_GIT = {"needs": ("bwrap", "git")}
WITH_NODE = {"needs": ("bwrap", "node")}

SERVE_ITSELF = """
import socket
server = socket.create_server(('127.0.0.1', 0))
socket.create_connection(server.getsockname()).send(b'ping')
open('out', 'wb').write(server.accept()[0].recv(4))
"""
USE_A_TEMPORARY_FILE = """
import os
open(scratch := os.environ['TMPDIR'] + '/scratch', 'w').write('kept')
open('out', 'w').write(open(scratch).read())
"""


@cases.each(
    {
        "a file": (file("read", "notes.txt"), "content", NOTES),
        "a file by its absolute path": (file("read", "<root>/work/notes.txt"), "content", NOTES),
        "a file by dots that stay inside": (file("read", "docs/../notes.txt"), "content", NOTES),
        "a file by a link that stays inside": (file("read", "docs/link"), "content", NOTES),
        "a hash": (file("hash", "notes.txt"), "sha256", digest(NOTES)),
        "a size": (file("stat", "notes.txt"), "size", len(NOTES)),
        "a folder": (file("list", "docs"), "entries", [{"name": "link", "type": "symlink"}]),
    }
)
@cases.each(
    {
        "with cat": (command("cat", "link", cwd="docs"), "stdout", NOTES),
        "with head": (command("head", "-n", "1", "notes.txt"), "stdout", "first line\n"),
        "with ls": (command("ls", "-R", "docs"), "stdout", "docs:\nlink\n"),
    },
    **IN_A_SANDBOX,
)
def read(world, request, field, wanted):
    world.path("docs").mkdir()
    world.link("docs/link", "../notes.txt")
    expect(done(world.door.submit(request))[field], wanted, field)


@cases.each(
    {
        "write in new folders": (write("a/b/c.txt"), {"a/b/c.txt": "new"}),
        "replace a file": (write("notes.txt", "x", holds("notes.txt", "x")), {"notes.txt": "x"}),
        "write a name with dots": (write("..a..b", "dots"), {"..a..b": "dots"}),
        "write unicode": (write("résumé 1.txt", "naïve ✓"), {"résumé 1.txt": "naïve ✓"}),
        "write a policy of its own": (write("policy.json", "{}"), {"policy.json": "{}"}),
        "write a sample password": (write(".env", "PASSWORD=sample"), {".env": "PASSWORD=sample"}),
        "write base64": (
            file("write", "out", encoding="base64", content=b64encode(b"\0\1").decode()),
            {"out": "\0\1"},
        ),
        "rename": (move("notes.txt", "old/notes"), {"notes.txt": None, "old/notes": NOTES}),
        "delete": (file("delete", "notes.txt"), {"notes.txt": None}),
        "delete a tree": (file("delete", "build", recursive=True), {"build/old": None}),
    }
)
@cases.each(
    {
        "python with stdin": (python("open('out', 'w').write(input())", input="hi"), {"out": "hi"}),
        "python with a temporary file": (python(USE_A_TEMPORARY_FILE), {"out": "kept"}),
        "python with its own server": (python(SERVE_ITSELF), {"out": "ping"}),
        "python with an expected exit code": (
            python("open('out', 'w'); raise SystemExit(3)", evidence=[exits(3)]),
            {"out": ""},
        ),
    },
    **IN_A_SANDBOX,
)
@cases.each(
    {
        "node": (
            command(
                "node", "-e", "fs.writeFileSync('out', process.env.N * 2 + '')", env={"N": "4"}
            ),
            {"out": "8"},
        ),
        "node with a child": (
            command("node", "-e", "child_process.execFileSync('cp', ['notes.txt', 'out'])"),
            {"out": NOTES},
        ),
    },
    **WITH_NODE,
)
def change(world, request, files):
    world.write("build/old", "")
    done(world.door.approved(request))
    expect({name: world.read(name) for name in files}, files, "files")


@cases.each(
    {
        "status": ("status", "--porcelain"),
        "diff": ("diff", "--", "notes.txt"),
        "log": ("log", "-n", "1", "--oneline"),
        "show": ("show", "HEAD:notes.txt"),
        "branch": ("branch", "--list", "ma*"),
        "grep": ("grep", "-n", "edited"),
    },
    **WITH_GIT,
)
def read_with_git(world, *args):
    world.commit_everything()
    world.write("notes.txt", "edited\n")
    output = done(world.door.submit(command("git", *args)))
    expect(output["stdout"].strip(), world.git(*args), "the output")


@cases.each(
    {
        "commit": (["commit", "-am", "Edit"], ["log", "--format=%s"], "Edit\nBegin"),
        "switch": (["switch", "-c", "topic"], ["branch", "--show-current"], "topic"),
        "tag": (["tag", "-a", "v1", "-m", "One"], ["describe"], "v1"),
        "stash": (["stash", "push"], ["status", "--porcelain"], ""),
        "clone": (["clone", ".", "copy"], ["-C", "copy", "log", "--format=%s"], "Begin"),
    },
    **WITH_GIT,
)
def change_with_git(world, args, look, wanted):
    world.commit_everything()
    world.write("notes.txt", "edited\n")
    done(world.door.approved(command("git", *args)))
    expect(world.git(*look), wanted, "what git shows")


@cases.one(**IN_A_SANDBOX)
def run_pytest(world):
    world.write("test_it.py", "def test_it(tmp_path):\n    open('out', 'w').write('tested')\n")
    done(world.door.approved(command("pytest", env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})))
    expect(world.read("out"), "tested", "what the test wrote")


@cases.one(**IN_A_SANDBOX)
def make_and_use_a_virtual_environment(world):
    world.policy(allowedCommands=["python3", "env/bin/python"])
    done(world.door.approved(command("python3", "-m", "venv", "--without-pip", "env")))
    said = done(
        world.door.approved(command("env/bin/python", "-c", "import sys; print(sys.prefix)"))
    )
    expect(said["stdout"].strip(), str(world.path("env")), "the prefix")


@cases.one(**IN_A_SANDBOX)
def write_where_the_policy_opens_the_sandbox(world):
    world.policy(sandboxAllows={"write": ["<root>/outside"]})
    done(world.door.approved(python("open('../outside/cache', 'w').write('kept')")))
    expect(world.read("../outside/cache"), "kept", "the cache")


@cases.one(**IN_A_SANDBOX)
def connect_where_the_policy_opens_the_sandbox(world):
    world.policy(sandboxAllows={"network": ["python3"]})
    connect = f"import socket; line = socket.create_connection({world.provider.server_address})"
    done(world.door.approved(python(rf"{connect}; line.send(b'GET / HTTP/1.0\n\n'); line.recv(1)")))
    expect(len(world.provider.calls), 1, "requests")


@cases.one(**IN_A_SANDBOX)
def talk_to_a_background_job(world):
    job = {"command": "python3", "args": ["-c", "open('out', 'w').write(input())"]}
    start = request("terminal", "start", equals("started", True), interactive=True, **job)
    job_id = done(world.mcp.approved(start))["jobId"]
    send = request("terminal", "send", equals("sent", True), jobId=job_id, input="hello")
    done(world.mcp.approved(send))
    until(lambda: world.read("out") == "hello")
