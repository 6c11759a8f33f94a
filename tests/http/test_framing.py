"""Replies are read as h11 reads them, wherever they are cut and however they arrive."""

import h11
import pytest

from melra.effects.http.framing import Malformed, Request, Response
from melra.errors import MelraError

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: Chunked\r\n\r\n"
REPLIES = [
    OK + b"Content-Length: 2\r\nX-A:  a b\t\r\nX-B:\r\n\r\nab",
    OK + b"Content-Length: 0\r\nConnection: keep-alive, Close\r\n\r\n",
    OK + b"Content-Length: 1\r\nX-A: a\r\n\tb\r\n\r\nab",
    OK + b"\r\nto the end",
    b"HTTP/1.0 404\nContent-Length: 1\n\na",
    b"HTTP/1.1 204 \r\n\r\n",
    b"HTTP/1.1 304 Same\r\nContent-Length: 5\r\n\r\n",
    b"HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 103 H\r\nA: 1\r\n\r\n" + OK + b"Content-Length: 1\r\n\r\na",
    CHUNKED + b"1;a=b\r\na\r\nA \r\n0123\r\n6789\r\n0\r\n\r\n",
    CHUNKED + b"1\r\na\r\n0\r\nX-Sum: 1\r\n\r\n",
    CHUNKED + b"1\r\nab\r\n0\r\n\r\n",
    CHUNKED + b"-1\r\na\r\n0\r\n\r\n",
    OK + b"Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
    *(OK + b"Content-Length: %s\r\n\r\nab" % n for n in (b"1, 2", b"+2", b"-1", b"", b"\xb2")),
    OK + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    *(OK + line + b"\r\n\r\n" for line in (b"A : 1", b"nonsense", b" A: 1", b"A: \0", b"A: a\rb")),
    b"HTTP/1.1 101 Switching\r\n\r\n" + OK + b"\r\n",
    b"HTTP/1.1 20 OK\r\n\r\n",
    b"SSH-2.0\r\n\r\n",
]


def ours(pieces, method):
    left = iter(pieces)
    try:
        response = Response(lambda: next(left, b""), method)
        body = b"".join(response.body())
    except Malformed:
        return None
    is_usable = response.leaves_connection_usable and not any(left)
    return response.status, response.reason, response.fields, body, is_usable


def theirs(data, method):
    client, body = h11.Connection(h11.CLIENT), b""
    client.send(h11.Request(method=method, target="/", headers=[("Host", "a")]))
    client.send(h11.EndOfMessage())
    client.receive_data(data)
    is_open = True
    try:
        while not isinstance(event := client.next_event(), h11.EndOfMessage):
            if event is h11.NEED_DATA:
                is_open = False
                client.receive_data(b"")
            elif isinstance(event, h11.Response):
                head = event
            elif isinstance(event, h11.Data):
                body += event.data
    except h11.RemoteProtocolError:
        return None
    fields = [(name.decode(), value.decode()) for name, value in head.headers.raw_items()]
    is_usable = is_open and client.their_state is h11.DONE and not client.trailing_data[0]
    return head.status_code, head.reason, fields, body, is_usable


def lowered(read):
    return read and (*read[:2], [(name, value.lower()) for name, value in read[2]], *read[3:])


@pytest.mark.parametrize("reply", REPLIES)
def test_every_beginning_of_a_reply_is_read_as_h11_reads_it(reply):
    for end in range(1, len(reply) + 1):
        data = reply[:end]
        expected = lowered(theirs(data, "GET"))
        assert lowered(ours([data], "GET")) == expected, data
        assert lowered(ours([bytes([byte]) for byte in data], "GET")) == expected, data


def test_the_reply_to_a_head_has_no_body():
    data = OK + b"Content-Length: 5\r\n\r\n"
    assert ours([data], "HEAD") == theirs(data, "HEAD") is not None


@pytest.mark.parametrize("value", ["a\r\nB: b", "a\nb", "a\rb", "a\0"])
def test_a_header_cannot_become_two(value):
    with pytest.raises(MelraError, match="line break"):
        Request("GET", b"/", [("A", value)], b"").head()
