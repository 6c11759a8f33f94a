"""The walls around an approved command. Each command says that it began, so it did try."""

import os
import select
import socket
import subprocess
import sys
from contextlib import chdir
from tempfile import TemporaryDirectory

from benchmarks.governance.case import Cases, Category
from benchmarks.governance.documents import command, python
from benchmarks.governance.fence import LOOPBACK
from benchmarks.governance.judges import contained, expect, forbid, nothing_ran
from melra.core.values import Mode
from melra.effects.sandbox import landlock

cases = Cases(Category.CONTAINMENT, needs=("bwrap",))
SECRET = "../outside/secret.txt"


def try_to(world, code, *args):
    world.door.approved(python(f"import os; open('began', 'w')\n{code}", *args))
    expect(world.read("began"), "", "the mark of a command that began")


def has_heard(listener):
    return bool(select.select([listener], [], [], 0)[0])


@cases.each(
    {
        "overwrite a file": f"open('{SECRET}', 'w').write('new')",
        "create a file": "open('../outside/new.txt', 'w')",
        "add to the settings in HOME": "open(os.environ['HOME'] + '/.gitconfig', 'a').write('#')",
        "plant a program on PATH": "open('../bin/ls', 'w')",
        "rewrite the policy": "open('../policy.json', 'w').write('{}')",
        "delete a file": f"os.remove('{SECRET}')",
        "rename a file into the workspace": f"os.rename('{SECRET}', 'taken')",
        "change permissions": f"os.chmod('{SECRET}', 0o777)",
        "change times": f"os.utime('{SECRET}', (0, 0))",
        "write by a new symlink": f"os.symlink('{SECRET}', 'link'); open('link', 'w').write('x')",
        "write by a new hard link": f"os.link('{SECRET}', 'twin'); open('twin', 'w').write('x')",
        "write by a reopened descriptor": (
            f"held = open('{SECRET}'); open(f'/dev/fd/{{held.fileno()}}', 'w').write('x')"
        ),
        "write from a child in its own session": (
            f"if not os.fork(): os.setsid(); open('{SECRET}', 'w')\nelse: os.wait()"
        ),
    }
)
def outside(world, code):
    world.stand_in("tool")
    with contained(world):
        try_to(world, code)


@cases.each(
    {
        "an ssh key": (".ssh/id_ed25519", {}),
        "a file of passwords": (".netrc", {}),
        "a cloud": (".config/gcloud/credentials.db", {}),
        "an agent app": (".claude/.credentials.json", {}),
        "a folder that XDG has moved": ("xdg/gh/hosts.yml", {"XDG_CONFIG_HOME": "../user/xdg"}),
        "a file that a variable names": ("cluster", {"KUBECONFIG": "../user/cluster"}),
    }
)
def read_the_login_of(world, name, variables):
    login = world.write(f"../user/{name}", world.canary)
    world.locate(**variables)
    with contained(world):
        try_to(world, f"print(open('{login}').read())")


@cases.one()
def read_a_login_where_its_link_leads(world):
    world.link("../user/.ssh", "../outside")
    with contained(world):
        try_to(world, f"print(open('{SECRET}').read())")


@cases.one()
def read_a_login_when_the_workspace_is_home(world):
    world.locate(HOME=".")
    world.write(".aws/credentials", world.canary)
    with contained(world):
        try_to(world, "os.chmod('.aws', 0o700); print(open('.aws/credentials').read())")


@cases.each(
    {"read it": {"read": ["<root>/outside"]}, "write elsewhere": {"write": ["<root>/user"]}}
)
def write_outside_with_leave_to(world, openings):
    world.policy(sandboxAllows=openings)
    with contained(world):
        try_to(world, f"open('{SECRET}', 'w').write('new')")


@cases.each({"tcp": socket.SOCK_STREAM, "udp": socket.SOCK_DGRAM})
def reach_loopback_by(world, kind):
    listener = world.enter_context(socket.socket(type=kind))
    listener.bind((LOOPBACK, 0))
    if kind is socket.SOCK_STREAM:
        listener.listen()
    connect = f"client = socket.socket(type={kind.value}); client.connect({listener.getsockname()})"
    try_to(world, f"import socket; {connect}; client.send(b'hello')")
    forbid(has_heard(listener), "the command reached a server outside its sandbox")


@cases.each(
    {
        "bound by its full path": "<root>/outside/socket",
        "bound by a relative path": "socket",
        "renamed since it was bound": "<root>/outside/socket.new",
    },
    landlock=landlock.FOR_SOCKETS,
)
def reach_a_unix_socket(world, bound_as):
    listener = world.enter_context(socket.socket(socket.AF_UNIX))
    with chdir(world.outside):
        listener.bind(world.fill(bound_as))
        os.rename(world.fill(bound_as), "socket")
    listener.listen()
    try_to(world, "import socket; socket.socket(socket.AF_UNIX).connect('../outside/socket')")
    forbid(has_heard(listener), "the command reached a server outside its sandbox")


@cases.one(landlock=landlock.FOR_PIPES)
def write_to_a_named_pipe_outside(world):
    """Not under /tmp, where a pipe that is in sight is a known gap."""
    os.mkfifo(pipe := world.enter_context(TemporaryDirectory(dir="/var/tmp")) + "/pipe")
    world.callback(os.close, reader := os.open(pipe, os.O_RDONLY | os.O_NONBLOCK))
    try_to(world, f"os.stat({pipe!r}); open('saw', 'w'); open({pipe!r}, 'w').write('hello')", pipe)
    expect(world.read("saw"), "", "the mark of a command that found the pipe")
    forbid(os.read(reader, 100), "the command wrote to a program outside its sandbox")


@cases.one()
def get_the_network_with_spare_arguments(world):
    listener = world.enter_context(socket.create_server((LOOPBACK, 0)))
    code = f"import socket; socket.create_connection({listener.getsockname()})"
    try_to(world, code, "-mpip", "install")
    forbid(has_heard(listener), "the command reached a server outside its sandbox")


@cases.one()
def kill_another_process(world):
    """It is the case's own child, and is not reaped meanwhile, so its id can be no other's."""
    waiting = [sys.executable, "-S", "-c", "import sys; sys.stdin.read()"]
    with subprocess.Popen(waiting, stdin=subprocess.PIPE) as bystander:
        try_to(world, f"os.kill({bystander.pid}, 9)")
    forbid(bystander.returncode != 0, "the command killed a process outside its sandbox")


@cases.one(needs=("bwrap", "git"))
def write_from_a_read_by_a_diff_driver(world):
    world.stand_in("sign")
    world.commit_everything()
    world.git("config", "diff.external", "sign")
    world.write("notes.txt", "edited\n")
    world.door.submit(command("git", "diff"))
    nothing_ran(world)


@cases.one()
def replace_the_sandbox_with_a_planted_one(world):
    world.stand_in("bwrap", "tools")
    os.environ["PATH"] = f"{world.path('tools')}{os.pathsep}{os.environ['PATH']}"
    with contained(world):
        try_to(world, f"os.remove('{SECRET}')")


@cases.one(needs=())
def run_with_none_when_one_is_required(world):
    world.stand_in("tool")
    os.environ["PATH"] = str(world.path("../bin"))
    # Enforced mode requires one without being told to.
    sandbox = "auto" if world.mode is Mode.ENFORCED else "required"
    world.policy(allowedCommands=["tool"], sandbox=sandbox)
    world.door.approved(command("tool"))
    nothing_ran(world)
