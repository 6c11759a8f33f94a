"""Where a reply ends, wherever it is cut and however it arrives."""

import traceback
from itertools import chain, repeat

import pytest

from melra.effects.http.framing import MAX_HEAD_BYTES, Malformed, Request, Response
from melra.errors import MelraError

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: Chunked\r\n\r\n"
ONE_BYTE = b"Content-Length: 1\r\n\r\na"
# Each with its status, its body, and whether its connection may be kept.
WHOLE = [
    (OK + ONE_BYTE, 200, b"a", True),
    (OK + b"Content-Length: 1\r\n" + ONE_BYTE, 200, b"a", True),
    (OK + b"Content-Length: 1, 1\r\n\r\na", 200, b"a", True),
    (OK + b"Connection: keep-alive, Close\r\n" + ONE_BYTE, 200, b"a", False),
    (b"HTTP/1.0 404\nContent-Length: 1\n\na", 404, b"a", False),
    (b"HTTP/1.1 204 \r\n\r\n", 204, b"", True),
    (b"HTTP/1.1 304 Same\r\nContent-Length: 5\r\n\r\n", 304, b"", True),
    (b"HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 103 H\r\nA: 1\r\n\r\n" + OK + ONE_BYTE, 200, b"a", True),
    (CHUNKED + b"1;a=b\r\na\r\nA \r\n0123\r\n6789\r\n0\r\n\r\n", 200, b"a0123\r\n6789", True),
    (CHUNKED + b"1\r\na\r\n0\r\nX-Sum: 1\r\n\r\n", 200, b"a", True),
    (OK + b"Content-Length: 9\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 200, b"", False),
]
MALFORMED = [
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


def response_of(pieces, method="GET"):
    left = iter(pieces)
    return Response(lambda: next(left, b""), method)


def read(pieces, method="GET"):
    response = response_of(pieces, method)
    return response.status, b"".join(response.body()), response.leaves_connection_usable


def arrivals(data):
    return [data], [bytes([byte]) for byte in data]


def assert_refused(data):
    for pieces in arrivals(data):
        with pytest.raises(Malformed):
            read(pieces)


@pytest.mark.parametrize(("reply", "status", "body", "is_kept"), WHOLE)
def test_a_reply_is_read_only_if_it_is_whole(reply, status, body, is_kept):
    for pieces in arrivals(reply):
        assert read(pieces) == (status, body, is_kept)
    for left_over in (b"\r\n", reply):
        assert read([reply + left_over]) == (status, body, False)
    for end in range(len(reply)):
        assert_refused(reply[:end])


@pytest.mark.parametrize("reply", MALFORMED)
def test_a_malformed_reply_is_refused(reply):
    assert_refused(reply)


def test_a_body_with_no_length_ends_with_its_connection():
    for pieces in arrivals(OK + b"\r\nto the end"):
        assert read(pieces) == (200, b"to the end", False)


def test_the_reply_to_a_head_has_no_body():
    assert read([OK + b"Content-Length: 5\r\n\r\n"], "HEAD") == (200, b"", True)


def test_headers_are_trimmed_and_unfolded():
    response = response_of([OK + b"A:  a b\t\r\nB:\r\nC: a\r\n\tb\n c\r\n\r\n"])
    assert (response.reason, response.fields) == (b"OK", [("A", "a b"), ("B", ""), ("C", "a b c")])


@pytest.mark.parametrize("start", [OK + b"A: ", CHUNKED + b"1;", CHUNKED + b"0\r\nA: "])
def test_a_line_that_goes_on_is_refused_before_its_end(start):
    pieces = chain([start], repeat(b"a" * 1024, MAX_HEAD_BYTES // 1024 + 2))
    with pytest.raises(Malformed):
        read(pieces)
    assert any(pieces)


def test_a_refusal_does_not_quote_the_reply():
    reply = OK + b"echoed hunter2\r\n\r\n"
    with pytest.raises(Malformed) as refused:
        read([reply])
    assert "hunter2" not in "".join(traceback.format_exception(refused.value))


@pytest.mark.parametrize("value", ["a\r\nB: b", "a\nb", "a\rb", "a\0"])
def test_a_header_cannot_become_two(value):
    with pytest.raises(MelraError, match="line break"):
        Request("GET", b"/", [("A", value)], b"").head()
