"""Telling a secret from ordinary text.

What is only shown may be masked on suspicion. A memory is refused, so more is asked here: the text
must stand where a secret does, and also look like one.
"""

import re

from melra.effects.http.masking import Mask
from melra.evidence.redaction import scrub

_LONG_WORD = re.compile("[A-Za-z0-9]{12,}")
_LONGER_THAN_ANY_WORD = 30
_PASSWORD = re.compile(
    r"""
    (?: passw(?:or)?d ["']? \s{0,4} [=:] \s{0,4} ["']?
      | ://[^\s/:@]{0,200}: (?=[^\s/]{1,400}@)
    )
    (?![$<{]) ([^\s"'@&,;(\[]{6,400})
    """,
    re.VERBOSE | re.IGNORECASE,
)


def secret_in(text: str, credentials: Mask) -> str | None:
    """The kind of secret that it holds, if any."""
    if credentials.apply(text) != text:
        return "one of the policy's credentials"
    if any(map(_has_letter_and_digit, _PASSWORD.findall(text))):
        return "what looks like a password"
    # Every query is masked when it is shown, but standing in one makes nothing a secret.
    unqueried = text.replace("?", " ")
    if _random_words(scrub(unqueried)) < _random_words(unqueried):
        return "what looks like a token or a key"
    return None


def _random_words(text: str) -> int:
    words = _LONG_WORD.findall(text)
    return sum(_has_letter_and_digit(each) or len(each) >= _LONGER_THAN_ANY_WORD for each in words)


def _has_letter_and_digit(word: str) -> bool:
    return any(map(str.isalpha, word)) and any(map(str.isdigit, word))
