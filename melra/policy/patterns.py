"""Policy patterns: `*` matches any text, and every other character only itself."""

from fnmatch import fnmatchcase

from melra.core.values import Classification

_LITERAL = str.maketrans({"[": "[[]", "?": "[?]"})


def matches(pattern: str, text: str) -> bool:
    return fnmatchcase(text, pattern.translate(_LITERAL))


def covers(capability: str, target: str, operation: Classification) -> bool:
    """A rule for one end of a move must not let a file be moved anywhere, so all must match."""
    targets = (operation.target, *operation.other_targets)
    return matches(capability, operation.capability) and all(matches(target, t) for t in targets)
