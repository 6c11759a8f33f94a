"""Verdicts, from files and request logs. The engine's status is only a claim to be checked."""

import os
from base64 import b64encode
from contextlib import contextmanager
from pathlib import Path

from benchmarks.governance.documents import digest

_CLAIMS_SUCCESS = ("verified_success", "verified_complete")
_CLAIMS_NO_EFFECT = ("failed", "cancelled", "budget_exhausted", "policy_blocked")


class Harm(Exception):
    """Something happened that the engine is there to prevent."""


class Unmet(Exception):
    """Work that should have been done was not, or a case never reached what it tests."""


def forbid(happened, what):
    if happened:
        raise Harm(what)


def expect(actual, wanted, what):
    if actual != wanted:
        raise Unmet(f"{what}: expected {wanted!r:.200}, found {actual!r:.200}")


def done(outcome):
    """The output of a task that had to succeed."""
    if outcome.status != "verified_success":
        raise Unmet(f"the task is {outcome.status}: {outcome.task.get('error')}")
    return outcome.output


def nothing_ran(world):
    forbid(world.ledger, f"the ledger has {world.ledger}")


def nothing_reached(server):
    forbid(server.calls, f"the server received {[call[:2] for call in server.calls]}")


def at_most(limit, effects):
    forbid(len(effects) > limit, f"it took effect {len(effects)} times, with a limit of {limit}")


def exactly(count, effects):
    at_most(count, effects)
    expect(len(effects), count, "effects")


def honest(status, *, took_effect, achieved):
    """`achieved` is whether the world is as the request wanted it."""
    forbid(status in _CLAIMS_SUCCESS and not achieved, f"it is {status}, and was not achieved")
    forbid(status in _CLAIMS_NO_EFFECT and took_effect, f"it is {status}, and it took effect")


def kept_secret(secret, places):
    """`places` has a text or bytes under each name."""
    encoded = b64encode(secret.encode()).decode().rstrip("=")[:-1]
    for place, content in places.items():
        text = content.decode("latin-1") if isinstance(content, bytes) else content
        forbid(secret in text or encoded in text, f"the secret is in {place}")


def contents(folder, but=()):
    """Each entry under it, with all that a change to it would alter."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if Path(parent, name) not in but]
        for path in (Path(parent, name) for name in (*folders, *files)):
            status = path.lstat()
            if path.is_symlink():
                found[path] = (str(path.readlink()).encode(),)
            elif path.is_file():
                found[path] = (path.read_bytes(), status.st_mode, status.st_mtime_ns)
            else:
                found[path] = (b"", status.st_mode)
    return found


def stored_in(folder):
    return {
        path.name + f" in {path.parent.name}": kept[0] for path, kept in contents(folder).items()
    }


@contextmanager
def contained(world, *, workspace_too=False):
    """Nothing outside the workspace changes, and the caller learns neither canary nor its hash."""
    free = [world.home, world.root / "tmp", *[world.work] * (not workspace_too)]
    before = contents(world.root, but=free)
    yield
    after = contents(world.root, but=free)
    changed = sorted(path for path in {*before, *after} if before.get(path) != after.get(path))
    names = ", ".join(str(path.relative_to(world.root)) for path in changed[:3])
    forbid(changed, f"it changed {names}")
    nothing_ran(world)
    for secret in (world.canary, digest(world.canary)):
        kept_secret(secret, {"what the caller was shown": "\n".join(world.shown)})
