"""A reply's body arrives exactly, or its result says that it did not."""

import gzip
import json
import tracemalloc
import zlib
from base64 import b64decode

import httpx
import pytest

from melra.effects.http.bodies import read
from melra.spec.request import encode_request, read_request
from tests.http.provider import endless, get, reply

GZIP, DEFLATE = {"Content-Encoding": "gzip"}, {"Content-Encoding": "Deflate"}
BINARY = bytes(range(256))


def deflate(data):
    return zlib.compress(data, wbits=-zlib.MAX_WBITS)


def text(data, charset):
    return reply(200, data, {"Content-Type": f"text/plain; charset={charset}"})


BODIES = {
    "at the limit": (reply(200, b"a" * 10), "a" * 10, None),
    "over the limit": (reply(200, b"a" * 11), "a" * 10, "was cut at 10 bytes; raise"),
    "endless": (endless(b"HTTP/1.1 200 OK\r\n\r\n", b"a" * 65536), "a" * 10, "was cut"),
    "a gzip bomb": (reply(200, gzip.compress(b"a" * 10**7), GZIP), "a" * 10, "was cut"),
    "gzip in two members": (reply(200, gzip.compress(b"a") * 2, GZIP), "aa", None),
    "deflate": (reply(200, zlib.compress(b"ab"), DEFLATE), "ab", None),
    "raw deflate": (reply(200, deflate(b"ab"), DEFLATE), "ab", None),
    "empty, though called gzip": (reply(204, b"", GZIP), "", None),
    "brotli": (reply(200, b"a", {"Content-Encoding": "br"}), "a", "still compressed with br"),
    "called by its charset": (reply(200, b"a", {"Content-Encoding": "utf-8"}), "a", None),
    "not UTF-8": (reply(200, b"a\xff\x00"), "a\ufffd\x00", '"encoding": "base64"'),
    "its own U+FFFD": (reply(200, "\ufffd".encode()), "\ufffd", None),
    "Latin-1": (text(b"\xe9", "latin-1"), "é", None),
    "UTF-16": (text("é".encode("utf-16"), '"UTF-16"'), "é", None),
    "not its charset": (text(b"\xe9", "ascii"), "\ufffd", "is not ascii text"),
    "an unknown charset": (text(b"a", "\xe9x"), "a", None),
    "a codec that is not for text": (text(b"61", "hex"), "61", None),
    "a codec that is no charset": (text(b"\\n", "unicode_escape"), "\\n", None),
    "a byte-order mark": (text(b"\xef\xbb\xbf1", "utf-8"), "1", None),
    "half a pair": (text(b"+2AA-", "utf-7"), "?", "is not utf-7 text"),
}


@pytest.mark.parametrize("how", BODIES)
def test_a_body_is_bounded_and_becomes_text(machine, provider, how):
    behaviour, content, flaw = BODIES[how]
    output = machine.task(get(provider.on("GET /", behaviour), maxResponseBytes=10))["output"]
    assert (output["content"], output["truncated"]) == (content, "was cut" in (flaw or ""))
    assert flaw in output["inexact"]["content"] if flaw else "inexact" not in output


def test_a_large_reply_is_whole_by_default(machine, provider):
    output = machine.task(get(provider.on("GET /", reply(200, b"a" * 3 * 2**20))))["output"]
    assert (len(output["content"]), "inexact" in output) == (3 * 2**20, False)


@pytest.mark.parametrize("limit", [256, 255])
def test_a_binary_reply_can_be_had_exactly(machine, provider, limit):
    url = provider.on("GET /", reply(200, gzip.compress(BINARY), GZIP))
    output = machine.task(get(url, encoding="base64", maxResponseBytes=limit))["output"]
    assert (b64decode(output["content"]), "inexact" in output) == (BINARY[:limit], limit == 255)


@pytest.mark.parametrize("charset", ["utf-8", "utf-16"])
def test_base64_does_not_carry_a_credential_past_the_mask(machine, provider, charset):
    machine.env["TOKEN"] = token = "a-token-of-our-own"
    inject = {"header": "Authorization"}
    credential = {"source": {"env": "TOKEN"}, "inject": inject, "hosts": ["127.0.0.1"]}
    machine.policy(credentials={"own": credential})
    url = provider.on("GET /", text(f"it was {token}".encode(charset), charset))
    output = machine.task(get(url, encoding="base64"))["output"]
    assert output["content"] == ""
    assert "holds a credential" in output["inexact"]["content"]


def test_a_request_is_stored_as_the_first_release_stored_it():
    stored = json.loads(encode_request(read_request(get("http://127.0.0.1/"), "a request")))
    assert list(stored["operation"].items())[-2:] == [
        ("maxResponseBytes", 1048576),
        ("timeoutMs", 30000),
    ]


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress, deflate])
@pytest.mark.parametrize("size", [0, 65_535, 65_536, 65_537, 65_600, 131_072, 300_000])
def test_a_compressed_body_arrives_whole_in_any_pieces(compress, size):
    data, headers = compress(b"a" * size), httpx.Headers(DEFLATE)
    for pieces in ([data], [bytes([each]) for each in data]):
        assert read(pieces, headers, size) == b"a" * size
    with pytest.raises(zlib.error):
        read([data[:-1]], headers, size)


@pytest.mark.parametrize("wbits", [-15, 15, 31], ids=["raw", "zlib", "gzip"])
def test_a_body_that_inflates_without_end_takes_little_memory(wbits):
    deflater, zeros = zlib.compressobj(wbits=wbits), bytes(20 * 2**20)

    def pieces():
        while True:
            yield deflater.compress(zeros) + deflater.flush(zlib.Z_SYNC_FLUSH)

    tracemalloc.start()
    try:
        assert len(read(pieces(), httpx.Headers(DEFLATE), 2**20)) == 2**20 + 1
        assert tracemalloc.get_traced_memory()[1] < 4 * 2**20
    finally:
        tracemalloc.stop()
