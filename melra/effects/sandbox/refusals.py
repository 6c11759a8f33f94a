"""Telling from what a failed command has said that its sandbox may be the reason."""

import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from melra.effects.sandbox.bounds import Bounds

_OR_OFF = 'in the policy, or set "sandbox": "off"'
_OR_NEEDS = "; a definition may ask for it with needs."
_LOGIN = (
    "the sandbox hides logins and MELRA's own files; to show a login, add its path to "
    f"sandboxAllows.read {_OR_OFF}{_OR_NEEDS}read"
)
_WRITE = (
    "the sandbox lets a change write only to the workspace and TMPDIR; add an existing path to "
    f"sandboxAllows.write {_OR_OFF}{_OR_NEEDS}write"
)
_SIGNING = f"gpg must write to its folder; add ~/.gnupg to sandboxAllows.write {_OR_OFF}"
_OFFLINE = (
    "the sandbox has no network, not even this machine's, and no sockets outside the workspace; "
    f"add the command to sandboxAllows.network, or a socket to sandboxAllows.write, {_OR_OFF}"
    f"{_OR_NEEDS}network"
)
_TEMPORARY = f"the sandbox has a /tmp of its own; add the path to sandboxAllows.read {_OR_OFF}"
_POWERLESS = (
    "in the sandbox root has no special powers, not even over another user's files; run MELRA as "
    'the owner of the workspace, or set "sandbox": "off" in the policy'
)
UNREACHABLE = (
    "nothing outside its sandbox can connect to it; for that, add the command to "
    f"sandboxAllows.network {_OR_OFF}"
)


def _any_of(*phrases: str) -> re.Pattern[str]:
    return re.compile("|".join(phrases), re.IGNORECASE)


_FORBIDDEN = _any_of("permission denied", "not permitted", "EACCES", "EPERM")
_ABSENT = _any_of("no such file", "ENOENT")
_NOT_LOGGED_IN = _any_of("could not read Username", r"\(publickey", "Host key verif", "ENEEDAUTH")
_READ_ONLY = _any_of(
    *("read-only file system", "EROFS", "unable to create temporary object"),
    *["not permitted"] * (sys.platform == "darwin"),
)
_NO_NETWORK = _any_of(
    *("network is unreachable", "connection refused", "name resolution", "service not known"),
    *("not resolve", "n't connect", "ENETUNREACH", "ECONNREFUSED", "EAI_AGAIN", "getaddrinfo"),
)
_TEMPORARY_PATH = re.compile(r"""(?<![\w/.])(?:/var)?/tmp/[^\s'":]+""")


def refusal_in(output: str, bounds: Bounds) -> str | None:
    """It quotes nothing of the output, so a receipt may show it."""
    denials = [
        each for each in output.splitlines() if _FORBIDDEN.search(each) or _ABSENT.search(each)
    ]
    missed = (Path(name) for line in denials for name in _TEMPORARY_PATH.findall(line))
    names_a_login = any(_names_any(line, bounds.hidden) for line in denials)
    names_a_socket = any(_FORBIDDEN.search(line) and "sock" in line for line in denials)
    signs = {
        _SIGNING: "gpg failed to sign" in output,
        _LOGIN: names_a_login or _NOT_LOGGED_IN.search(output),
        _WRITE: _READ_ONLY.search(output),
        _OFFLINE: names_a_socket or (not bounds.network and _NO_NETWORK.search(output)),
        _TEMPORARY: any(_exists_outside(path, bounds) for path in missed),
        _POWERLESS: os.geteuid() == 0 and _FORBIDDEN.search(output),
    }
    return next((refusal for refusal, is_seen in signs.items() if is_seen), None)


def _names_any(line: str, paths: Iterable[Path]) -> bool:
    return any((path.name if path.name.startswith(".") else str(path)) in line for path in paths)


def _exists_outside(path: Path, bounds: Bounds) -> bool:
    return not any(map(path.is_relative_to, bounds.needed | bounds.wanted)) and os.path.exists(path)
