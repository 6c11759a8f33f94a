"""URLs in requests: what is accepted, and how a value goes into one."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

if TYPE_CHECKING:
    import httpx

MAX_URL_CHARS = 16_384
_DOT_SEGMENTS = (".", "..")
_SPACE_OR_CONTROL = re.compile(r"[\x00-\x20\x7f]")
# One task asks about its URL a dozen times, and a batch often has one URL for all of its tasks.
_MOST_KEPT = 256


@lru_cache(_MOST_KEPT)
def parsed(url: str) -> "httpx.URL":
    import httpx

    return httpx.URL(url)


@lru_cache(_MOST_KEPT)
def fault_in(url: str) -> str | None:
    import httpx

    try:
        parts = parsed(url)
        host = parts.host
    except (httpx.InvalidURL, UnicodeError) as error:
        return f"is not a URL ({error})"
    if parts.scheme not in ("http", "https") or not host:
        return "must begin with http:// or https://, and a host"
    has_bad_port = parts.port is not None and not 0 < parts.port < 65_536
    if "%" in host or _SPACE_OR_CONTROL.search(host) or has_bad_port:
        return "has a host or port that cannot be one"
    if parts.userinfo:
        return "may not hold a login; put that in the policy's `credentials`"
    # The server would resolve these after the policy had matched the path.
    if _hides_dots(parts.raw_path):
        return "has an encoded `.` or `..` in its path; write the path that is meant"
    return None


@lru_cache(_MOST_KEPT)
def as_sent(url: str) -> str:
    """Normalised by the same parser that will send it."""
    parts = parsed(url)
    return f"{parts.scheme}://{parts.netloc.decode()}{parts.raw_path.decode()}"


def without_query(url: str) -> str:
    return as_sent(url).partition("?")[0]


def plain_host(host: str) -> str:
    """One spelling for each name: lower case, in ASCII, with no brackets or final dot."""
    name = host.strip("[]").rstrip(".").lower()
    try:
        return name if name.isascii() else name.encode("idna").decode()
    except UnicodeError:
        return name


def as_component(text: str) -> str:
    if not text or text in _DOT_SEGMENTS:
        raise ValueError(
            f"is {repr(text) if text else 'empty'}, which in a URL would lead to another path"
        )
    return quote(text, safe="")


def _hides_dots(raw_path: bytes) -> bool:
    segments = raw_path.decode().partition("?")[0].split("/")
    return any(unquote(segment) in _DOT_SEGMENTS for segment in segments)
