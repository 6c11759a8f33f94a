"""Patterns: `*` matches any text, and every other character only itself.

A URL's origin and its path are matched apart, since anybody can put a host's name in a path.
"""

import re
from fnmatch import fnmatchcase
from functools import lru_cache, partial

from melra.core.values import Classification
from melra.urls import plain_host

_LITERAL = str.maketrans({"[": "[[]", "?": "[?]"})
_URL = re.compile(r"(https?://)(?:[^/?#]*@)?([^/?#]*)(.*)", re.IGNORECASE | re.DOTALL)
_PATTERN = re.compile(r"([A-Za-z*]*:?//|)([^/]*)(.*)", re.DOTALL)
_SPELLS_A_HOST = re.compile(r"[A-Za-z*]*:?//|[^/?#]*(?:[.:]|localhost)[^/?#]*/")
_AFTER_ANY_PATH = re.compile(r"\*+/([\w*.-]+)(:[\d*]+)?(/|\Z)")
_SURELY_A_HOST = re.compile(r".*\.(com|net|org|io)\*?|localhost\*?|\d+(\.[\d*]+){3}", re.IGNORECASE)
_DOTTED_NAME = re.compile(r".+\.[A-Za-z]{2,}")
_PORT = re.compile(r":[0-9*]+\Z")
_USUAL_PORTS = {"http://": ":80", "https://": ":443"}


def matches(pattern: str, text: str) -> bool:
    """A pattern that spells out no host, such as `*thanks*`, may match anywhere in a URL."""
    return matches_target(pattern, text) if _SPELLS_A_HOST.match(pattern) else _glob(pattern, text)


@lru_cache(maxsize=1024)
def matches_target(pattern: str, target: str) -> bool:
    """For a rule. All that comes before its path is taken for a host, as in `*example.com*`."""
    url, parts = _URL.fullmatch(target), _PATTERN.fullmatch(pattern)
    if not (url and parts):
        return _glob(pattern, target)
    scheme, host, path = parts.groups()
    if not scheme and not host.strip("*"):
        return _glob(pattern, target)
    if not path and host.endswith("*"):
        path = "*"
    return _glob(_origin(scheme, host), _origin(url[1], url[2])) and _glob(path, url[3])


def matches_use(pattern: str, capability: str, target: str) -> bool:
    """For a pattern of `capability` or of `capability:target`. A `*` may span that colon."""
    cuts = (
        (pattern[: cut.end()], pattern[cut.start() :].removeprefix(":"))
        for cut in re.finditer("[:*]", pattern)
    )
    return _glob(pattern, capability) or any(
        _glob(before, f"{capability}:") and matches_target(after, target) for before, after in cuts
    )


def covers(capability: str, target: str, operation: Classification) -> bool:
    """A rule for one end of a move must not let a file be moved anywhere, so all must match."""
    targets = (operation.target, *operation.other_targets)
    is_capability = _glob(capability, operation.capability)
    return is_capability and all(map(partial(matches_target, target), targets))


def misplaced_host(capability: str, target: str) -> str | None:
    """The fault in a rule such as `*/example.com/*`, which any host can match with its path."""
    kind = re.split(r"[.*]", capability)[0]
    found = _AFTER_ANY_PATH.match(target)
    if not (found and ("http".startswith(kind) or "browser".startswith(kind))):
        return None
    name, port, slash = found.groups()
    # A file or a folder may have a dot in its name too, and a rule of no kind may be for one.
    if not (
        port or _SURELY_A_HOST.fullmatch(name) or (kind and slash and _DOTTED_NAME.fullmatch(name))
    ):
        return None
    rest = target[found.start(1) :]
    return (
        f"matches any host that has `{name}` in its path. For that host write `*://{rest}`; "
        f"for a URL's path, `*://*/{rest}`; for files, give a `file.` capability"
    )


@lru_cache(maxsize=1024)
def _glob(pattern: str, text: str) -> bool:
    return fnmatchcase(text, pattern.translate(_LITERAL))


def _origin(scheme: str, authority: str) -> str:
    """One spelling for each."""
    scheme, host = scheme.lower(), _PORT.sub("", authority)
    port = authority.removeprefix(host)
    host = host.lower() if "]" in host else plain_host(host)
    # `https://*:443` would match every port without it.
    is_implied = port == _USUAL_PORTS.get(scheme) and not host.endswith("*")
    return scheme + host + ("" if is_implied else port)
