"""From the bytes of a reply to its `content`, saying so whenever that is not the whole of it."""

import codecs
import zlib
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import httpx

from melra.effects.http.model import MAX_RESPONSE_BYTES
from melra.effects.masking import Mask
from melra.evidence.inexact import MASKED

_READABLE = ("gzip", "x-gzip", "deflate")
# Servers also put words such as `utf-8` in Content-Encoding, which change nothing.
_COMPRESSIONS = (*_READABLE, "br", "zstd", "compress", "x-compress")
_GZIP_OR_ZLIB, _RAW_DEFLATE = 32 + zlib.MAX_WBITS, -zlib.MAX_WBITS
_PIECE_BYTES = 65_536
_NOT_CHARSETS = ("idna", "punycode", "raw-unicode-escape", "unicode-escape")


class Content(NamedTuple):
    text: str
    flaw: str | None = None  # why it is not exact, and the remedy


def read(chunks: Iterable[bytes], headers: Mapping[str, str], limit_bytes: int) -> bytes:
    """Decompressed, and at most one byte over the limit."""
    if _is_readable(compressions := _compressions(headers)):
        chunks = _inflate(chunks, may_be_raw=compressions == ["deflate"])
    body = bytearray()
    for chunk in chunks:
        body += chunk[: limit_bytes + 1 - len(body)]
        if len(body) > limit_bytes:
            break
    return bytes(body)


def content_of(
    body: bytes, headers: Mapping[str, str], limit_bytes: int, mask: Mask, *, in_base64: bool
) -> Content:
    """`body` may run on past the limit, so that a credential which straddles it is recognised."""
    charset, is_cut = _charset(headers.get("content-type", "")), len(body) > limit_bytes
    if not in_base64:
        text, flaw = decoded(body, charset)
        end = len(decoded(body[:limit_bytes], charset).text) if is_cut else None
        flaw = flaw and f'{flaw}; ask with "encoding": "base64"'
        if (masked := mask.apply(text, end)) != text:
            text, flaw = masked, flaw or MASKED
    elif any(mask.finds(decoded(body, each).text) for each in ("latin-1", charset)):
        return Content("", "was withheld, since it holds a credential; ask for it as text")
    else:
        text, flaw = b64encode(body[:limit_bytes]).decode(), None
    if (compressions := _compressions(headers)) and body and not _is_readable(compressions):
        flaw = f"is still compressed with {compressions[0]}; accept only gzip or deflate, once"
    if is_cut:
        remedy = "raise maxResponseBytes" if limit_bytes < MAX_RESPONSE_BYTES else "ask for less"
        flaw = f"was cut at {limit_bytes:,} bytes; {remedy}"
    return Content(text, flaw)


def decoded(data: bytes, charset: str = "utf-8") -> Content:
    try:
        text, flaw = data.decode(charset), None
        text.encode()  # Some codecs can yield half of a surrogate pair.
    except UnicodeError:
        text = data.decode(charset, "replace").encode(errors="replace").decode()
        flaw = f"is not {charset} text, so bytes were replaced"
    return Content(text.removeprefix("\N{BYTE ORDER MARK}"), flaw)


@lru_cache(maxsize=32)
def _charset(content_type: str) -> str:
    content_type = content_type.encode("ascii", "ignore").decode()
    declared = httpx.Response(200, headers={"content-type": content_type}).charset_encoding
    with suppress(LookupError, ValueError):
        if (name := codecs.lookup(declared or "utf-8").name) not in _NOT_CHARSETS:
            b"a".decode(name, "replace")  # Raises for a codec that is not for text, such as hex.
            return name
    return "utf-8"


def _compressions(headers: Mapping[str, str]) -> list[str]:
    named = map(str.strip, headers.get("content-encoding", "").lower().split(","))
    return [each for each in named if each in _COMPRESSIONS]


def _is_readable(compressions: list[str]) -> bool:
    return len(compressions) == 1 and compressions[0] in _READABLE


def _inflate(chunks: Iterable[bytes], *, may_be_raw: bool) -> Iterator[bytes]:
    """A piece at a time, since a small body can inflate to any size."""
    inflater = None
    for chunk in chunks:
        while chunk:
            if inflater is None or inflater.eof:  # gzip may have several members
                is_raw = may_be_raw and inflater is None and not _begins_a_header(chunk[0])
                inflater = zlib.decompressobj(_RAW_DEFLATE if is_raw else _GZIP_OR_ZLIB)
            yield inflater.decompress(chunk, _PIECE_BYTES)
            chunk = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
    if inflater:
        # With no checksum after it, raw deflate can be used up before all of it has come out.
        yield inflater.flush()
        if not inflater.eof:
            raise zlib.error("the stream has no end")


def _begins_a_header(byte: int) -> bool:
    """That of gzip, or of zlib. No encoder begins raw deflate with either."""
    return byte == 0x1F or byte & 0x0F == zlib.DEFLATED
