"""HTTP/1.1 messages as bytes (RFC 9112). A reply whose end is in any doubt is refused.

h11 does the same, and the tests hold this to it, but it took most of a request's processor time.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from melra.errors import MelraError

MAX_HEAD_BYTES = 100 * 1024
_LINE_END, _HEAD_END = re.compile(rb"\r\n"), re.compile(rb"\n\r?\n")
_STATUS = re.compile(rb"HTTP/(\d\.\d) ([1-9]\d\d)(?: ([^\0\r\n]*))?\r?\n")
_FIELD = re.compile(rb"^([-!#$%&'*+.^_`|~\w]+):([^\0\r\n]*)\r?\n", re.MULTILINE)
_FOLD = re.compile(rb"\r?\n[ \t]+")
_LENGTH = re.compile("[0-9]{1,20}")
_CHUNK = re.compile(rb"([0-9A-Fa-f]{1,20})[ \t]*(?:;[^\r\n]*)?\r\n")
_NO_BODY = (204, 304)

Body = bytes | Iterable[bytes]


class Malformed(Exception):
    """Or cut short. It quotes nothing, since a reply can echo a credential."""


class Request(NamedTuple):
    method: str
    target: bytes
    headers: list[tuple[str, str]]
    body: Body

    def head(self) -> bytes:
        fields = "".join([f"{name}: {value}\r\n" for name, value in self.headers])
        head = b"%s %s HTTP/1.1\r\n%s\r\n" % (self.method.encode(), self.target, fields.encode())
        if not head.count(b"\r") == head.count(b"\n") == len(self.headers) + 2 or b"\0" in head:
            message = "a header holds a line break or a NUL, so nothing was sent; remove that"
            raise MelraError("http_not_sent", message)
        return head


class Response:
    """Its head is read as it is made. `receive` gives no bytes once the server has hung up."""

    def __init__(self, receive: Callable[[], bytes], method: str) -> None:
        self._receive, self._method, self._unread = receive, method, b""
        self.leaves_connection_usable = False
        self._read_head()
        while self.status < 200:
            self._read_head()
        self.headers = by_name(self.fields)

    def body(self) -> Iterator[bytes]:
        coding, length = self.headers.get("transfer-encoding"), self.headers.get("content-length")
        if self._method == "HEAD" or self.status in _NO_BODY:
            pass
        elif coding is not None:
            if coding.lower() != "chunked":
                raise Malformed
            yield from self._chunks()
        elif length is not None:
            first, *repeats = {each.strip() for each in length.split(",")}
            if repeats or not _LENGTH.fullmatch(first):
                raise Malformed
            yield from self._exactly(int(first))
        else:
            yield self._unread
            yield from iter(self._receive, b"")
            return
        is_last = self._version < b"1.1" or "close" in self.headers.get("connection", "").lower()
        # Whatever is left over would be taken for the next request's reply.
        self.leaves_connection_usable = not (is_last or self._unread or (coding and length))

    def _read_head(self) -> None:
        self._unread = self._unread or self._more()
        # Another protocol's greeting may never come to an empty line.
        if not b"HTTP/".startswith(self._unread[:5]):
            raise Malformed
        head = self._through(_HEAD_END)
        if not (status := _STATUS.match(head)) or status[2] == b"101":
            raise Malformed
        self._version, self.status, self.reason = status[1], int(status[2]), status[3] or b""
        lines = _FOLD.sub(b" ", head[status.end() :])
        fields = _FIELD.findall(lines)
        if len(fields) != lines.count(b"\n") - 1:
            raise Malformed
        self.fields = [(name.decode(), _text(value.strip(b" \t"))) for name, value in fields]

    def _chunks(self) -> Iterator[bytes]:
        while True:
            if not (chunk := _CHUNK.fullmatch(self._through(_LINE_END))):
                raise Malformed
            if not (size := int(chunk[1], 16)):
                break
            yield from self._exactly(size)
            if b"".join(self._exactly(2)) != b"\r\n":
                raise Malformed
        # Trailers end as a head does, and there may be none.
        self._unread = b"\n" + self._unread
        self._through(_HEAD_END)

    def _exactly(self, size: int) -> Iterator[bytes]:
        while size:
            data = self._unread or self._more()
            piece, self._unread = data[:size], data[size:]
            size -= len(piece)
            yield piece

    def _through(self, end: re.Pattern[bytes]) -> bytes:
        while not (found := end.search(self._unread)):
            if len(self._unread) > MAX_HEAD_BYTES:
                raise Malformed
            self._unread += self._more()
        taken, self._unread = self._unread[: found.end()], self._unread[found.end() :]
        return taken

    def _more(self) -> bytes:
        if not (data := self._receive()):
            raise Malformed
        return data


def by_name(fields: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Names in lower case, and repeats joined."""
    headers: dict[str, str] = {}
    for given, value in fields:
        name = given.lower()
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def _text(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("latin-1")
