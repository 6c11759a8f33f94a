"""Telling a secret from ordinary text.

What is only shown may be masked on suspicion. A memory is refused, so only what is surely a secret
counts here. A label such as `password:` is not enough: what follows must look like one.
"""

import re

from melra.effects.masking import Mask

# The header alone is prose. An encrypted key has two more lines before its body.
_PRIVATE_KEY = re.compile(r"-----BEGIN[A-Z ]{0,30}PRIVATE KEY[\s\S]{0,200}?[A-Za-z0-9+/]{20}")
_URL_PASSWORD = re.compile(r"://[^\s/:@]{0,200}:(?![$<{])([^\s/?#\"',;]{6,400})@")
# Where names in code have the same prefix, the vendor's own length is asked for.
_TOKEN = re.compile(
    r"""
    (?<![\w-]) (?:
        (?:gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|whsec_|[sr]k_(?:live|test)_)[\w-]{16,}
      | sk-(?:(?:proj|ant|svcacct|admin)-[\w-]{20,}|[A-Za-z0-9]{20,})
      | (?:npm_[A-Za-z0-9]{36}|hf_[A-Za-z0-9]{34}|(?:AKIA|ASIA)[A-Z0-9]{16})\b
      | (?:pypi-AgE|AIza)[\w-]{30,}
      | eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]+
    )
    """,
    re.VERBOSE | re.ASCII,
)
_LABELLED = re.compile(
    r"""
    (?: passw(?:or)?d ["']?\s{0,4}[=:]\s{0,4}["']? (?=[^\s"']{10})
      | (?: (?:secret|token|api[_ -]?key) ["']?\s{0,4}[=:] | bearer ) \s{0,4}["']? (?=[^\s"']{20})
    )
    (?![$<{~/]|\w{1,20}://|\d{4}-\d\d) ([^\s"']++)
    """,
    re.VERBOSE | re.IGNORECASE,
)


def secret_in(text: str, credentials: Mask) -> str | None:
    """The kind of secret that it holds, if any."""
    if credentials.apply(text) != text:
        return "one of the policy's credentials"
    if _PRIVATE_KEY.search(text):
        return "a private key"
    if any(map(_has_letter_and_digit, _URL_PASSWORD.findall(text))):
        return "a URL with a password"
    if any(map(_has_letter_and_digit, _LABELLED.findall(text))):
        return "a password or a key after its label"
    if not all(map(_is_placeholder, _TOKEN.findall(text))):
        return "a token in a well-known format"
    return None


def _is_placeholder(token: str) -> bool:
    """Such as `ghp_your_token_goes_here`."""
    return token.islower() and not any(map(str.isdigit, token))


def _has_letter_and_digit(word: str) -> bool:
    return any(map(str.isalpha, word)) and any(map(str.isdigit, word))
