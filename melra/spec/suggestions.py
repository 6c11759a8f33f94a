"""Guessing which known word was meant."""

from collections.abc import Iterable
from difflib import get_close_matches

# What other tools call our keys and types. No measure of spelling would find these.
_OTHER_NAMES = {
    "dependsOn": ("needs", "requires", "deps", "dependencies"),
    "nodes": ("steps", "tasks", "jobs"),
    "when": ("if", "condition", "onlyif"),
    "onFailure": ("continueonerror", "onerror", "ignoreerrors", "allowfailure"),
    "inputs": ("params", "parameters", "vars", "variables"),
    "items": ("foreach", "withitems", "matrix"),
    "id": ("name",),
    "kind": ("type",),
    "type": ("kind",),
    "command": ("cmd", "run"),
    "args": ("arguments", "argv"),
    "env": ("environment",),
    "cwd": ("workingdirectory", "workdir", "dir"),
    "input": ("stdin",),
    "content": ("body", "data"),
    "timeoutMs": ("timeoutminutes", "timeoutseconds"),
    "human_input": ("question", "ask", "prompt"),
    "bounded_loop": ("while", "repeat"),
    "for_each": ("map",),
    "sleep": ("wait", "delay", "timer"),
    "compensation": ("undo", "rollback"),
    "terminal": ("shell", "exec", "command"),
    "integer": ("int",),
}
# At difflib's own 0.6, `operation` passes for `version`.
_LEAST_LIKENESS = 0.65
_SYNONYMS = {other: ours for ours, others in _OTHER_NAMES.items() for other in others}


def nearest(word: str, known: Iterable[str]) -> str | None:
    by_plain, plain = {_plain(each): each for each in known}, _plain(word)
    if plain not in by_plain and (synonym := _SYNONYMS.get(plain)) in by_plain.values():
        return synonym
    if plain not in by_plain and not any(map(str.isalpha, plain)):
        return None  # Version 1.2.0 is as close to 1.0.0 as to 1.1.0.
    close = get_close_matches(plain, by_plain, n=1, cutoff=_LEAST_LIKENESS)
    close = close or [each for each in by_plain if len(word) > 3 and plain in each]
    return by_plain[close[0]] if close else None


def suggest(word: str, known: Iterable[str]) -> str:
    options = list(known)
    if best := nearest(word, options):
        return f"Did you mean {best!r}?"
    return f"Use one of: {', '.join(options)}" if options else "Remove it"


def _plain(text: str) -> str:
    return text[:200].lower().replace("_", "").replace("-", "")
