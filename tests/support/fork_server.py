"""Imports MELRA once, and then forks a process for each order that comes on its stdin.

The other end is `processes.py`. It has one thread, and never opens a store or runs a user's code.
"""

import atexit
import gc
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import sys
import types
from contextlib import suppress
from importlib import import_module

import melra
from melra.testing.nursery import warm_up

LIBRARIES = ("anyio.from_thread", "httpx", "jmespath", "pyrs_yaml", "structlog", "uvicorn", "yaml")
# Each of these belongs in a process of another kind.
LEFT_OUT = ("melra.__main__", "melra.effects.computer.driver")
INSTALLED = (sys.prefix, sys.base_prefix, *melra.__path__)
# What the `melra` command has asked to exit with.
exit_codes = []


def load():
    # The first to be registered is the last to be called.
    atexit.register(keep_whole, loaded := {})
    own = [each.name for each in pkgutil.walk_packages(melra.__path__, "melra.")]
    for name in (*LIBRARIES, *own):
        if not name.startswith(LEFT_OUT):
            import_module(name)
    warm_up()
    loaded |= sys.modules
    loaded["__main__"] = loaded  # a cycle, which the freeze below makes permanent
    gc.freeze()


def keep_whole(loaded):
    """Taking these modules apart at exit would cost more than most commands do."""
    added = [sys.modules[name] for name in sys.modules.keys() - loaded.keys()]
    if exit_codes and all(map(is_installed, added)):
        # So would the interpreter itself, and there is no user's code that could tell.
        with suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(*exit_codes)
    for name in loaded.keys() - {"__main__", "builtins", "sys"}:
        sys.modules.pop(name, None)


def is_installed(module):
    return (getattr(module, "__file__", None) or sys.prefix).startswith(INSTALLED)


def serve():
    """Returns only in a child, with its channel and its three streams."""
    channels, (woken, waking) = {}, socket.socketpair()
    with socket.socket(fileno=os.dup(0)) as orders, woken, waking:
        waking.setblocking(False)
        signal.set_wakeup_fd(waking.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        while True:
            if woken in select.select([orders, woken], [], [])[0]:
                woken.recv(4096)
                report_ends(channels)
                continue
            if not (descriptors := socket.recv_fds(orders, 1, 4)[1]):
                os._exit(0)
            channel, *streams = descriptors
            if (child := os.fork()) == 0:
                break
            channels[child] = channel
            close(streams)
        signal.set_wakeup_fd(-1)
    close(channels.values())
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    return channel, streams


def report_ends(channels):
    while channels and (ended := os.waitpid(-1, os.WNOHANG))[0]:
        child, status = ended
        with suppress(ConnectionError), open(channels.pop(child), "wb", buffering=0) as channel:
            channel.write(b"%d\n" % os.waitstatus_to_exitcode(status))


def close(descriptors):
    for each in descriptors:
        os.close(each)


def settle(channel, streams):
    """Takes on what a new interpreter would have been started with. Gives its arguments."""
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
    close(streams)
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        old = getattr(sys, name)
        options = {"encoding": old.encoding, "errors": old.errors, "newline": "\n"}
        buffering = 1 if name == "stderr" else -1
        stream = open(number, old.mode, buffering, closefd=False, **options)  # noqa: SIM115
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    with open(channel, "rb") as order:
        arguments, cwd, env, umask, is_apart = json.loads(order.readline())
        os.chdir(cwd)
        os.umask(umask)
        os.environ.clear()
        os.environ.update(env)
        if is_apart:
            os.setsid()
        os.write(channel, b"%d\n" % os.getpid())
    return arguments


def run(arguments):
    """As `python -m MODULE` or `python SCRIPT` does. Threads and `atexit` then end as usual."""
    sys.orig_argv = [sys.executable, *arguments]
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    if arguments[0] == "-m":
        sys.argv = ["-m", *arguments[2:]]
        sys.path.insert(0, os.getcwd())
        try:
            runpy._run_module_as_main(arguments[1])
        except SystemExit as ended:
            if arguments[1] == "melra" and isinstance(ended.code, int):
                exit_codes.append(ended.code)
            raise
    else:
        sys.argv = arguments
        main.__file__ = os.path.abspath(arguments[0])
        sys.path.insert(0, os.path.dirname(os.path.realpath(arguments[0])))
        with open(main.__file__, "rb") as script:
            code = compile(script.read(), main.__file__, "exec")
        exec(code, vars(main))


if __name__ == "__main__":
    load()
    run(settle(*serve()))
