"""Telling a command that ran into the sandbox from one that failed for any other reason."""

from tests.support.documents import command


def python(code, *args, **more):
    return command("python3", "-S", "-c", code, *map(str, args), **more)


def complaint(machine, request):
    """The last line that its script wrote, having run and failed."""
    done = machine.task(request, "--yes", exit=2)
    assert done["output"]["exitCode"] == 1
    return done["output"]["stderr"].splitlines()[-1]
