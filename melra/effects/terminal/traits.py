"""Telling from its arguments that a command uses the network, installs packages or destroys.

This is a courtesy to policy authors, not a boundary: any interpreter can do all three.
"""

import re
from collections.abc import Sequence

_NETWORK, _INSTALL = "network", "package-install"

_ALWAYS_ONLINE = {"curl", "wget", "ssh", "scp", "sftp", "rsync", "nc", "gh", "twine"}
_PACKAGE_RUNNERS = {"npx", "pnpx", "bunx", "uvx", "pipx"}
_PACKAGE_MANAGERS = {"npm", "pnpm", "yarn", "bun", "pip", "uv", "poetry", "cargo", "go", "gem"}
_INSTALLING = {
    *("add", "ci", "create", "dlx", "download", "exec", "get", "i", "install", "sync", "tool"),
    *("up", "update", "upgrade", "x"),
}
_ASKING_A_REGISTRY = {"audit", "info", "lock", "login", "outdated", "publish", "search", "view"}
_GIT_ONLINE = {"clone", "fetch", "ls-remote", "pull", "push", "submodule"}
_DESTROYING = {"rm", "rmdir", "shred", "dd", "truncate"}
_GIT_DESTROYING = {
    "branch": {"-d", "-D", "--delete"},
    "tag": {"-d", "--delete"},
    "push": {"-d", "--delete", "-f", "--force", "--force-with-lease", "--mirror"},
    "reset": {"--hard"},
    "stash": {"drop", "clear"},
}


def traits_of(command: str, args: Sequence[str]) -> tuple[str, ...]:
    name, words = _program(command), set(args)
    if name == "python" and _runs_pip(args):
        name = "pip"
    syncs_first = name == "uv" and "run" in words and not words & {"--offline", "--no-sync"}
    if name in _PACKAGE_RUNNERS or syncs_first:
        return (_NETWORK, _INSTALL)
    if name in _PACKAGE_MANAGERS and words & _INSTALLING:
        return (_NETWORK, _INSTALL)
    if name == "git":
        # Only the subcommand counts: `git stash push` and `git commit -m fetch` stay here.
        subcommand = _git_subcommand(args)
        asks_a_remote = subcommand == "remote" and words & {"prune", "show", "update"}
        return (_NETWORK,) if subcommand in _GIT_ONLINE or asks_a_remote else ()
    if name in _ALWAYS_ONLINE or (name in _PACKAGE_MANAGERS and words & _ASKING_A_REGISTRY):
        return (_NETWORK,)
    return ()


def destroys(command: str, args: Sequence[str]) -> bool:
    name = _program(command)
    if name != "git":
        return name in _DESTROYING
    subcommand = _git_subcommand(args)
    # These refspecs force and delete.
    if subcommand == "push" and any(arg.startswith(("+", ":")) for arg in args):
        return True
    words = {arg.partition("=")[0] for arg in args}
    words |= {f"-{flag}" for arg in args if re.fullmatch("-[A-Za-z]+", arg) for flag in arg[1:]}
    return subcommand in ("clean", "rm") or bool(words & _GIT_DESTROYING.get(subcommand, set()))


def _runs_pip(args: Sequence[str]) -> bool:
    """What follows a script, or `-c`, is the script's own."""
    remaining = iter(args)
    for arg in remaining:
        if module := re.fullmatch("-[A-VYZabd-ln-z]*m(.*)", arg):
            return (module[1] or next(remaining, "")).partition(".")[0] == "pip"
        if re.fullmatch("-[A-Za-z]*[WX]|--check-hash-based-pycs", arg):
            next(remaining, None)
        elif re.match("[^-]|-$|-[A-VYZabd-z]*c", arg):
            break
    return False


def _program(command: str) -> str:
    return re.sub(r"^(python|pip)[\d.]+$", r"\1", command.rpartition("/")[2])


def _git_subcommand(args: Sequence[str]) -> str:
    remaining = iter(args)
    for arg in remaining:
        if arg in ("-c", "-C", "--git-dir", "--work-tree", "--namespace", "--config-env"):
            next(remaining, None)
        elif not arg.startswith("-"):
            return arg
    return ""
