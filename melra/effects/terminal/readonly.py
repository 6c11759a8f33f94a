"""Proving from its name and arguments that a command only reads.

Options are listed by what is known to be harmless. One that is not listed makes the command a
change, which costs an approval; the opposite mistake would cost a promise.

The program's own parser may part the arguments otherwise than ours. So an argument that it could
take for an option must be a harmless one, even where we would take it for a value or a path.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

_OPTION = re.compile(r"-(?!\d+\Z)")  # a negative number is none
# To fill these in, git runs gpg, which writes to its own folder.
_SIGNATURE = re.compile(r"%[-+ ]?G|%\(\*?signature")


@dataclass
class Parsed:
    options: set[str] = field(default_factory=set)  # by name, without dashes
    values: list[str] = field(default_factory=list)  # those given as arguments of their own
    operands: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Grammar:
    flags: str = ""  # short options that take no value
    valued: str = ""  # short options that take one
    long: str = ""  # long options; `name=` may take its value from the next argument
    operands: bool = True  # whether anything but options is harmless
    patterns: str = ""  # options that are sure to take the next argument, whatever it begins with

    def parse(self, args: Sequence[str]) -> Parsed | None:
        """None if an option is not known."""
        parsed, remaining, long = Parsed(), iter(args), self.long.split()
        for arg in remaining:
            if arg == "--":
                parsed.operands += remaining
                break
            if arg.startswith("--"):
                name, has_value, _ = arg[2:].partition("=")
                if name not in long and f"{name}=" not in long:
                    return None
                parsed.options.add(name)
                takes_next = f"{name}=" in long and not has_value
            elif arg.startswith("-") and len(arg) > 1:
                rest = arg[1:].lstrip(self.flags)
                if rest and rest[0] not in self.valued:
                    return None
                parsed.options.update(arg[1:].removesuffix(rest[1:]))
                name, takes_next = rest, len(rest) == 1
            else:
                parsed.operands.append(arg)
                continue
            if takes_next:
                parsed.values.append(value := next(remaining, ""))
                if _OPTION.match(value) and name not in self.patterns.split():
                    return None
        return parsed if self.operands or not parsed.operands else None


_DIGITS = "0123456789"
_HEAD = Grammar(f"qvz{_DIGITS}", "nc", "lines= bytes= quiet silent verbose zero-terminated")
_PROGRAMS = {
    "cat": Grammar("AbeEnstTuv", "", "number number-nonblank show-all show-ends squeeze-blank"),
    "head": _HEAD,
    "tail": _HEAD,
    "wc": Grammar("clmwL", "", "bytes chars lines words max-line-length"),
    "pwd": Grammar("LP", operands=False),
    "ls": Grammar(
        "1AaCcdFfGghiklmnopRrSstUuXx", "", "all almost-all color human-readable recursive"
    ),
    "rg": Grammar(
        "0FHINSUchilnoqsuvwx.",
        "ABCMTegmt",
        "case-sensitive column count count-matches files files-with-matches files-without-match "
        "fixed-strings heading hidden ignore-case invert-match json line-number line-regexp "
        "multiline no-filename no-heading no-ignore no-line-number no-messages only-matching quiet "
        "smart-case stats vimgrep with-filename word-regexp after-context= before-context= color= "
        "context= glob= iglob= max-columns= max-count= max-depth= regexp= sort= type= type-not=",
        patterns="e regexp",
    ),
}

_DIFF = (
    "abbrev cached check color diff-filter exit-code find-renames ignore-all-space name-only "
    "name-status no-color no-ext-diff no-patch no-renames no-textconv numstat patch quiet raw "
    "shortstat staged stat summary unified word-diff"
)
_HISTORY = (
    "abbrev-commit all branches count date decorate first-parent follow format graph merges "
    "no-decorate no-merges oneline parents pretty reverse tags after= author= before= grep= "
    "max-count= since= skip= until="
)
_LISTING = "all color contains format list merged no-color no-merged points-at remotes sort verbose"
_LOG = Grammar(f"pswU{_DIGITS}", "nSG", f"{_HISTORY} {_DIFF}")
_GIT = {
    "status": Grammar("bsvz", "", "branch ignored long porcelain short untracked-files verbose"),
    "diff": Grammar(f"pswbzMU{_DIGITS}", "SG", _DIFF),
    "log": _LOG,
    "show": _LOG,
    "rev-list": _LOG,
    "shortlog": Grammar("ens", "", f"{_HISTORY} email numbered summary"),
    "blame": Grammar("elnpstw", "L", "line-porcelain porcelain"),
    "cat-file": Grammar("epst"),
    "describe": Grammar("", "", "abbrev all always exact-match long tags match="),
    "grep": Grammar(
        "EFchilnqvw", "e", "cached count ignore-case line-number name-only", patterns="e"
    ),
    "ls-files": Grammar("cdmosz", "", "cached deleted exclude-standard modified others stage"),
    "ls-tree": Grammar("dlrtz", "", "long name-only"),
    "merge-base": Grammar("a", "", "all is-ancestor"),
    "rev-parse": Grammar(
        "q", "", "abbrev-ref git-dir is-inside-work-tree quiet short show-toplevel verify"
    ),
    "show-ref": Grammar("dqs", "", "hash head heads quiet tags verify"),
    # These create what an operand names, unless `--list` makes it a pattern.
    "branch": Grammar("alrv", "", f"{_LISTING} show-current", operands=False),
    "tag": Grammar(f"ln{_DIGITS}", "", _LISTING, operands=False),
    "remote": Grammar("v", "", "verbose", operands=False),
}


def paths_read(command: str, args: Sequence[str]) -> list[str] | None:
    """The paths that a read might name, or None if the command is not proven to be a read."""
    if command == "echo":
        return []
    if command == "git":
        return _git_paths(args)
    parsed = _PROGRAMS[command].parse(args) if command in _PROGRAMS else None
    if parsed is None:
        return None
    if command == "rg":
        starts_with_pattern = not parsed.options & {"e", "regexp", "files"}
        return parsed.operands[1:] if starts_with_pattern else parsed.operands
    # What looks like a value may be opened: `head -5c f` reads f, as does BSD's `head a -n f`.
    return parsed.operands + parsed.values


def descends(command: str, args: Sequence[str]) -> bool:
    """Whether it looks inside directories beyond their first level, untracked files included."""
    if command == "ls":
        parsed = _PROGRAMS["ls"].parse(args)
        return parsed is None or bool(parsed.options & {"R", "recursive"})
    return command == "rg" or (command == "git" and "diff" in args[:2])


def _git_paths(args: Sequence[str]) -> list[str] | None:
    subcommand, *rest = (args[1:] if args and args[0] == "--no-pager" else args) or [""]
    if subcommand == "--version" and not rest:
        return []
    grammar = _GIT.get(subcommand)
    if grammar is None:
        return None
    if subcommand in ("branch", "tag") and rest and rest[0] in ("--list", "-l"):
        grammar = replace(grammar, operands=True)
    if (parsed := grammar.parse(rest)) is None or any(map(_SIGNATURE.search, rest)):
        return None
    # An option may have taken the `--` before it for its value.
    if any(each.startswith("-") for each in parsed.operands):
        return None
    # `revision:path` names a path too, and so may the whole of it.
    parts = [part for each in parsed.operands if ":" in each for part in each.split(":", 1) if part]
    return parsed.operands + parts
