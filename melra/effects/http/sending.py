"""From an operation to its result, with credentials put in on the way out and masked on return."""

import httpcore
import httpx
from msgspec import json

from melra.core.values import Fault
from melra.effects.adapter import NoResult
from melra.effects.attempt import Attempt
from melra.effects.http.bodies import content_of, decoded
from melra.effects.http.connecting import CheckedNetwork
from melra.effects.http.credentials import Broker, Injection
from melra.effects.http.exchange import Exchange, Reply
from melra.effects.http.masking import Mask
from melra.effects.http.model import HttpOperation
from melra.errors import MelraError
from melra.evidence.inexact import MASKED
from melra.evidence.lookup import Result
from melra.urls import without_query

# Without Accept-Encoding a server may choose any, and only gzip and deflate can be read here.
_DEFAULT_HEADERS = {"User-Agent": "melra", "Accept": "*/*", "Accept-Encoding": "identity"}


def send(
    operation: HttpOperation,
    broker: Broker,
    attempt: Attempt,
    network: httpcore.NetworkBackend | None = None,
) -> Result:
    try:
        injections = broker.injections(operation.capability, without_query(operation.url))
    except MelraError as error:
        raise NoResult(Fault.of(error), no_effect=True) from None
    request, limit_bytes = _request(operation, injections), operation.limit_bytes
    # A file may have been rotated between the two readings.
    mask = Mask([*broker.values(), *(each.value for each in injections)])
    reply = Exchange(network or CheckedNetwork(broker.policy), attempt.begin).complete(
        request, limit_bytes + mask.margin_bytes, operation.timeout_ms, attempt.reason_to_stop
    )
    names = [each.credential for each in injections]
    sent = {"url": str(request.url), "method": operation.method, "credentials": names}
    return _result(operation, reply, mask) | sent


def _request(operation: HttpOperation, injections: list[Injection]) -> httpx.Request:
    headers = httpx.Headers(_DEFAULT_HEADERS, "utf-8")
    content = None if operation.content is None else operation.content.encode()
    if operation.json is not None:
        content, headers["Content-Type"] = json.encode(operation.json), "application/json"
    key = {"Idempotency-Key": operation.idempotency_key} if operation.idempotency_key else {}
    credentials = {each.header: f"{each.scheme or ''} {each.value}" for each in injections}
    for given in (operation.headers or {}, key, credentials):
        for name, value in given.items():
            headers[name] = value.strip()
    return httpx.Request(operation.method, operation.url, headers=headers, content=content)


def _result(operation: HttpOperation, reply: Reply, mask: Mask) -> Result:
    # Latin-1 gives each byte a character and takes it back, so httpx still chooses the encoding.
    def masked(data: bytes) -> bytes:
        return mask.apply(data.decode("latin-1")).encode("latin-1")

    headers = httpx.Headers([(masked(name), masked(value)) for name, value in reply.headers])
    limit_bytes, in_base64 = operation.limit_bytes, operation.encoding == "base64"
    content = content_of(reply.body, headers, limit_bytes, mask, in_base64=in_base64)
    reason = decoded(masked(reply.reason))
    flaws = {"content": content.flaw, "statusText": reason.flaw and f"{reason.flaw}; use status"}
    if masked(reply.reason) != reply.reason:
        flaws["statusText"] = MASKED
    for (name, value), (_, given) in zip(headers.raw, reply.headers, strict=True):
        if value != given:
            flaws[f"headers.{name.decode(headers.encoding).lower()}"] = MASKED
    inexact = {field: flaw for field, flaw in flaws.items() if flaw}
    return {
        "success": 200 <= reply.status < 300,
        "status": reply.status,
        "statusText": reason.text,
        "headers": dict(headers.items()),
        "content": content.text,
        "bytes": min(len(reply.body), limit_bytes),
        "truncated": len(reply.body) > limit_bytes,
    } | ({"inexact": inexact} if inexact else {})
