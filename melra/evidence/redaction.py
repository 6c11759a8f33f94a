"""What may be shown to someone who did not execute the task.

Values are hidden unless their key is known to be harmless, so a new field is hidden until
somebody decides otherwise.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import repeat
from typing import Any

HIDDEN = "[redacted]"

_SHOWN_KEYS = frozenset(
    # Requests
    {"goal", "operation", "requiredEvidence", "reconciliation", "forbiddenEffects", "budget"}
    | {"constraints", "identity", "principal", "onBehalfOf", "kind", "id", "action", "type"}
    | {"path", "destination", "encoding", "command", "cwd", "jobId", "sha256"}
    | {"function", "verifier", "question", "method", "url", "spend", "provider", "currency"}
    | {"scope", "expiresAt", "supersedesId", "direction", "state", "coordinateSpace"}
    # Results
    | {"modifiedAt", "signal", "platform", "release", "architecture", "hostname", "credentials"}
    | {"sandboxRefusal", "sandboxNote", "keptIn"}
)
# A number is shown under any other key: a size, a count or an exit code is not content.
_CONTENT_KEYS = frozenset({"value", "json"})
_URL_TAIL = re.compile(r"([?#]).+", re.DOTALL)

# A repeat that can fail is bounded or stops at the next start, so the cost is linear in the text.
_TOKENS = re.compile(
    r"""
      -----BEGIN[A-Z ]{0,30}PRIVATE\ KEY-----[\s\S]*?(?:-----END[A-Z ]{0,30}KEY-----|\Z)
    | \b(?:gh[pousr]_|github_pat_|glpat-|npm_|pypi-|hf_|xox[abeprs]-|whsec_)[\w-]{16,}
    | \b(?:sk|pk|rk)[-_](?:live_|test_)?(?=[\w-]{0,200}\d)[\w-]{16,}
    | \b(?:AKIA|ASIA)[A-Z0-9]{16}\b
    | \bAIza[\w-]{30,}
    | (?<![\w-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*
    | (?P<scheme>\b(?i:bearer|authorization["']?:\s{0,4}["']?(?:basic|token))\s{1,4})[\w.~+/=-]{12,}
    | (?P<name>
        (?i:password|passwd|secret|token|(?:api|access|private|secret)[_-]?key)
        ["']?\s{0,4}[=:]\s{0,4}
      )
      (?:"[^"\n]{1,400}"|'[^'\n]{1,400}'|(?i:bearer\s{1,4})?[^\s&,;]+)
    | (?P<login>://)[^\s/:@]{0,200}:[^\s/]{1,400}(?=@)
    | (?P<url>(?:://|@)(?:(?!://)[^\s?\#@])++\?)[^\s"']+
    """,
    re.VERBOSE,
)


# A shorter one would turn up by chance.
MIN_SECRET_CHARS = 8
_MAX_CACHED_CHARS = 200
# One set for the process: a secret is one in any engine's text, and after it has been rotated.
_secrets: set[str] = set()


def keep_secret(value: str) -> None:
    if len(value) >= MIN_SECRET_CHARS:
        _secrets.add(value)


def scrub(text: str) -> str:
    """Hides known credentials, common token formats, passwords in URLs, and URL queries."""
    text = without_secrets(text) if _secrets else text
    return _without_tokens(text) if len(text) <= _MAX_CACHED_CHARS else _TOKENS.sub(_hide, text)


@lru_cache(maxsize=256)
def _without_tokens(text: str) -> str:
    """The tasks of a batch have most of their texts in common."""
    return _TOKENS.sub(_hide, text)


def without_secrets(text: str) -> str:
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return text


def _hide(found: re.Match[str]) -> str:
    # A named group is the harmless lead-in to a secret, and stays.
    return (found[found.lastgroup] if found.lastgroup else "") + HIDDEN


def shown_and_hidden(document: dict[str, Any]) -> tuple[list[str], list[Any]]:
    """The texts that `redact` shows of a request or a result, and the values that it leaves out."""
    shown, hidden, left = list[str](), list[Any](), list(document.items())
    while left:
        key, value = left.pop()
        if key == "limit" and _are_limits(document, value):
            hidden += (each["key"] for each in value)
        elif key not in _SHOWN_KEYS:
            if key in _CONTENT_KEYS or isinstance(value, str | list | dict):
                hidden.append(value)
        elif isinstance(value, str):
            shown.append(value)
        elif isinstance(value, list):
            left += zip(repeat(key), value)
        elif isinstance(value, dict):
            left += value.items()
    return shown, hidden


def redact(
    document: dict[str, Any], mask: Callable[[str], str] = str
) -> tuple[dict[str, Any], list[str]]:
    """A request or result as it may be shown, and the keys whose values were hidden."""
    hidden: dict[str, None] = {}

    def show(key: str, value: Any) -> Any:
        is_number = isinstance(value, int | float) and key not in _CONTENT_KEYS
        if value is None or is_number or isinstance(value, bool) or value in ("", [], {}):
            return value
        if key == "inexact" and isinstance(value, dict):
            return {field: scrub(mask(str(reason))) for field, reason in value.items()}
        if key == "limit" and _are_limits(document, value):
            return [each | {"key": show("key", each["key"])} for each in value]
        if key not in _SHOWN_KEYS:
            hidden[key] = None
            return HIDDEN
        if isinstance(value, list):
            return [show(key, item) for item in value]
        if isinstance(value, dict):
            if value.get("type") == "exit_code":
                return value
            return {inner: show(inner, item) for inner, item in value.items()}
        # In free text a query ends at a space or a quote. Here all the rest is known to be one.
        text = _URL_TAIL.sub(rf"\1{HIDDEN}", value) if key == "url" else value
        if (scrubbed := scrub(mask(text))) != value:
            hidden[key] = None
        return scrubbed

    return {key: show(key, value) for key, value in document.items()}, list(hidden)


def _are_limits(document: dict[str, Any], value: Any) -> bool:
    """A request's own, as they are stored once it is resolved. Only their keys are hidden."""
    if not ("operation" in document and value is document.get("limit") and type(value) is list):
        return False
    return all(isinstance(each, dict) and "key" in each for each in value)
