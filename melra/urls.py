"""URLs in requests: what is accepted, and how a value goes into one."""

import re
from urllib.parse import quote, unquote

MAX_URL_CHARS = 16_384
_DOT_SEGMENTS = (".", "..")
_SPACE_OR_CONTROL = re.compile(r"[\x00-\x20\x7f]")


def fault_in(url: str) -> str | None:
    import httpx

    try:
        parsed = httpx.URL(url)
        host = parsed.host
    except (httpx.InvalidURL, UnicodeError) as error:
        return f"is not a URL ({error})"
    if parsed.scheme not in ("http", "https") or not host:
        return "must begin with http:// or https://, and a host"
    has_bad_port = parsed.port is not None and not 0 < parsed.port < 65_536
    if "%" in host or _SPACE_OR_CONTROL.search(host) or has_bad_port:
        return "has a host or port that cannot be one"
    if parsed.userinfo:
        return "may not hold a login; put that in the policy's `credentials`"
    # The server would resolve these after the policy had matched the path.
    if _hides_dots(parsed.raw_path):
        return "has an encoded `.` or `..` in its path; write the path that is meant"
    return None


def as_sent(url: str) -> str:
    """Normalised by the same parser that will send it."""
    import httpx

    parsed = httpx.URL(url)
    return f"{parsed.scheme}://{parsed.netloc.decode()}{parsed.raw_path.decode()}"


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
