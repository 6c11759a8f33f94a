"""Imports MELRA once, and then forks a process for each order that comes on its stdin.

The other end is `processes.py`. It has one thread, and never opens a store or runs a user's code.
"""

import atexit
import gc
import json
import os
import pkgutil
import runpy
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
    for name in loaded.keys() - {"__main__", "builtins", "sys"}:
        sys.modules.pop(name, None)


def serve():
    """Returns only in a child, with its channel and its three streams."""
    with socket.socket(fileno=os.dup(0)) as orders:
        while descriptors := socket.recv_fds(orders, 1, 4)[1]:
            if os.fork() == 0:
                break
            close(descriptors)
            with suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
        else:
            os._exit(0)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    channel, *streams = descriptors
    if (child := os.fork()) == 0:
        return channel, streams
    try:
        close(streams)
        os.write(channel, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    finally:
        os._exit(0)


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
    """As `python -m MODULE` or `python SCRIPT` does. The interpreter then ends as usual."""
    sys.orig_argv = [sys.executable, *arguments]
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    if arguments[0] == "-m":
        sys.argv = ["-m", *arguments[2:]]
        sys.path.insert(0, os.getcwd())
        runpy._run_module_as_main(arguments[1])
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
