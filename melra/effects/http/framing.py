"""HTTP/1.1 messages as bytes (RFC 9112). A reply whose end is in any doubt is refused.

llhttp is faster than h11, but refuses replies that servers do send, such as one that states its
length twice, and that would leave a change in doubt.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import NamedTuple

import h11

from melra.errors import MelraError

MAX_HEAD_BYTES = 100 * 1024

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
        self._receive = receive
        self._parser = h11.Connection(h11.CLIENT, max_incomplete_event_size=MAX_HEAD_BYTES)
        self._parser.send(_stand_in(method))
        while not isinstance(head := self._next_event(), h11.Response):
            pass  # a 1xx
        self.status, self.reason = head.status_code, head.reason
        self.fields = [(name.decode(), _text(value)) for name, value in head.headers.raw_items()]
        self.headers = by_name(self.fields)

    def body(self) -> Iterator[bytes]:
        while isinstance(event := self._next_event(), h11.Data):
            yield event.data

    @property
    def leaves_connection_usable(self) -> bool:
        # Whatever is left over would be taken for the next request's reply.
        left_over, is_closed = self._parser.trailing_data
        has_two_ends = "transfer-encoding" in self.headers and "content-length" in self.headers
        return self._parser.their_state is h11.DONE and not (left_over or is_closed or has_two_ends)

    def _next_event(self) -> object:
        try:
            while (event := self._parser.next_event()) is h11.NEED_DATA:
                self._parser.receive_data(self._receive())
        except h11.RemoteProtocolError:
            raise Malformed from None
        return event


@cache
def _stand_in(method: str) -> h11.Request:
    """To read a reply h11 needs only the method, and it is slow to check a whole request."""
    return h11.Request(method=method, target="/", headers=[("Host", "")])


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
