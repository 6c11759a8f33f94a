"""What pydantic's field types validate to: its own classes, and some of the standard library's."""

import re
from typing import Any

from melra.values.libraries.form import Form, construct

SECRET = "secret"
MASK = "**********"


def _url(kind: Any, text: str) -> Any:
    from pydantic_core import MultiHostUrl, Url

    core: Any = MultiHostUrl if hasattr(kind, "hosts") else Url
    # Otherwise a URL with no path would gain a slash.
    parsed = core(text, preserve_empty_path=True)
    return parsed if kind is core else kind(parsed)


def _url_text(url: Any) -> str:
    _require_same(url, _url(type(url), str(url)))
    return str(url)


def _secret_value(secret: Any) -> Any:
    _require_same(secret, type(secret)(value := secret.get_secret_value()))
    return value


def _require_same(value: Any, copy: Any) -> None:
    """A subclass may hold more, or have a constructor that changes what it is given."""
    held, copied = (
        {**getattr(each, "__dict__", {}), "__orig_class__": 0} for each in (value, copy)
    )
    if held != copied:
        remedy = f"call melra.register_codec({type(value).__name__}, encode, decode)"
        raise ValueError(f"its constructor does not give it back; {remedy}")


FORMS = (
    Form(
        "url", "pydantic", ("_BaseUrl", "_BaseMultiHostUrl"), _url_text, _url, takes_subclasses=True
    ),
    Form("core url", "pydantic_core", ("Url", "MultiHostUrl"), str, _url),
    Form(
        SECRET,
        "pydantic",
        ("Secret", "SecretStr", "SecretBytes"),
        _secret_value,
        construct,
        lambda value: MASK,
        takes_subclasses=True,
    ),
    Form(
        "mailbox",
        "pydantic",
        ("NameEmail",),
        lambda box: [box.name, box.email],
        lambda kind, parts: kind(*parts),
        lambda parts: "{} <{}>".format(*parts),
    ),
    Form("byte size", "pydantic", ("ByteSize",), int, construct),
    Form("card number", "pydantic", ("PaymentCardNumber",), str, construct),
    Form("ip", "ipaddress", ("_BaseAddress", "_BaseNetwork"), str, construct),
    Form(
        "pattern",
        "re",
        ("Pattern",),
        lambda pattern: [pattern.pattern, pattern.flags],
        lambda kind, parts: re.compile(*parts),
        lambda parts: _with_flags(*parts),
    ),
    Form("fraction", "fractions", ("Fraction",), str, construct),
    Form("complex", "builtins", ("complex",), repr, construct),
)

_INLINE_FLAGS = {re.A: "a", re.I: "i", re.L: "L", re.M: "m", re.S: "s", re.X: "x"}


def _with_flags(pattern: str, flags: int) -> str:
    letters = "".join(letter for flag, letter in _INLINE_FLAGS.items() if flags & flag)
    return (
        f"(?{letters}){pattern}" if letters and not pattern.startswith(f"(?{letters})") else pattern
    )
