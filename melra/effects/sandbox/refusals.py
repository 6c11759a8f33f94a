"""Telling from what a failed command has said that its sandbox may be the reason."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from melra.effects.sandbox.bounds import Bounds

_READ_ONLY = re.compile("read-only file system|EROFS|operation not permitted", re.IGNORECASE)
_DENIED = re.compile("permission denied|no such file|not permitted|EACCES|ENOENT", re.IGNORECASE)
_OFFLINE = re.compile(
    "network is unreachable|connection refused|name resolution|name or service not known"
    "|not resolve|n't connect|ENETUNREACH|ECONNREFUSED|EAI_AGAIN|getaddrinfo",
    re.IGNORECASE,
)
_TEMPORARY = re.compile(r"""(?<![\w/.])(?:/var)?/tmp/[^\s'":]+""")
_OR_OFF = 'or set "sandbox": "off"'


def refusal_in(output: str, bounds: Bounds) -> str | None:
    """It quotes nothing of the output, so a receipt may show it."""
    denials = [line for line in output.splitlines() if _DENIED.search(line)]
    if any(_names_any(line, bounds.hidden) for line in denials):
        return (
            "the sandbox hides logins and MELRA's own files; to show a login, add its path to "
            f"sandboxAllows.read in the policy, {_OR_OFF}"
        )
    if _READ_ONLY.search(output):
        return (
            "the sandbox lets a change write only to the workspace and a temporary folder; add "
            f"the path to sandboxAllows.write in the policy, {_OR_OFF}"
        )
    if _OFFLINE.search(output) and not bounds.network:
        return (
            "the sandbox has no network, not even this machine's; add the command to "
            f"sandboxAllows.network in the policy, {_OR_OFF}"
        )
    missed = (Path(name) for line in denials for name in _TEMPORARY.findall(line))
    if any(_exists_outside(path, bounds) for path in missed):
        return (
            "the sandbox has a temporary folder of its own; add the path to sandboxAllows.read in "
            f"the policy, {_OR_OFF}"
        )
    return None


def _names_any(line: str, paths: Iterable[Path]) -> bool:
    return any(str(path) in line or (path.name[0] == "." and path.name in line) for path in paths)


def _exists_outside(path: Path, bounds: Bounds) -> bool:
    return not any(map(path.is_relative_to, bounds.needed)) and os.path.exists(path)
