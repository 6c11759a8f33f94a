"""From an operation to its result, with credentials put in on the way out and masked on return."""

from functools import lru_cache
from itertools import chain

import httpcore
from msgspec import json
from msgspec.structs import replace

from melra.core.values import Fault
from melra.effects.adapter import NoResult
from melra.effects.attempt import Attempt
from melra.effects.http.bodies import content_of, decoded
from melra.effects.http.connecting import CheckedNetwork
from melra.effects.http.credentials import Broker, Injection
from melra.effects.http.exchange import Exchange, Reply
from melra.effects.http.framing import Request, by_name
from melra.effects.http.model import HttpOperation
from melra.effects.http.uploads import Upload
from melra.effects.masking import Mask
from melra.errors import MelraError
from melra.evidence.inexact import MASKED
from melra.evidence.lookup import Result
from melra.urls import parsed, without_query

# Without Accept-Encoding a server may choose any, and only gzip and deflate can be read here.
_DEFAULT_HEADERS = {"User-Agent": "melra", "Accept": "*/*", "Accept-Encoding": "identity"}
_WITH_A_BODY = ("POST", "PUT", "PATCH")
_mask_of = lru_cache(maxsize=16)(Mask)


def send(
    operation: HttpOperation,
    broker: Broker,
    attempt: Attempt,
    network: httpcore.NetworkBackend | None = None,
    upload: Upload | None = None,
) -> Result:
    """`upload` is the operation's `file`, opened."""
    try:
        injections = broker.injections(operation.capability, without_query(operation.url))
    except MelraError as error:
        raise NoResult(Fault.of(error), no_effect=True) from None
    # A file may have been rotated between the two readings.
    mask = _mask_of((*broker.values(), *(each.value for each in injections), *attempt.secrets))
    network = network or CheckedNetwork(broker.policy)
    exchange = Exchange(
        network, broker.policy, attempt.begin, operation.timeout_ms, attempt.reason_to_stop
    )
    try:
        reply = exchange.complete(
            parsed(operation.url),
            _request(operation, injections, upload),
            operation.limit_bytes + mask.margin_bytes,
            may_repeat=operation.is_read or attempt.repeats,
        )
    except NoResult as failure:
        fault = replace(failure.fault, message=mask.apply(failure.fault.message))
        raise NoResult(fault, no_effect=failure.no_effect) from None
    return _result(operation, reply, mask, [each.credential for each in injections])


def _request(
    operation: HttpOperation, injections: list[Injection], upload: Upload | None
) -> Request:
    url = parsed(operation.url)
    ours = {"Host": url.netloc.decode(), **_DEFAULT_HEADERS}
    content = (operation.content or "").encode()
    if operation.json is not None:
        content, ours["Content-Type"] = json.encode(operation.json), "application/json"
    elif upload:
        ours["Content-Type"] = "application/octet-stream"
    if (size := upload.size if upload else len(content)) or operation.method in _WITH_A_BODY:
        ours["Content-Length"] = str(size)
    key = {"Idempotency-Key": operation.idempotency_key} if operation.idempotency_key else {}
    credentials = {each.header: f"{each.scheme or ''} {each.value}" for each in injections}
    headers = {
        name.lower(): (name, value.strip())
        for given in (ours, operation.headers or {}, key, credentials)
        for name, value in given.items()
    }
    return Request(operation.method, url.raw_path, list(headers.values()), upload or content)


def _result(operation: HttpOperation, reply: Reply, mask: Mask, credentials: list[str]) -> Result:
    limit_bytes, in_base64 = operation.limit_bytes, operation.encoding == "base64"
    headers = reply.headers
    content = content_of(reply.body, headers, limit_bytes, mask, in_base64=in_base64)
    reason = decoded(reply.reason)
    flaws = {"content": content.flaw, "statusText": reason.flaw and f"{reason.flaw}; use status"}

    def masked(field: str, text: str) -> str:
        if (hidden := mask.apply(text)) != text:
            flaws[field] = MASKED
        return hidden

    if mask.finds("\n".join(chain.from_iterable(reply.fields))):
        named = [(mask.apply(name).lower(), value) for name, value in reply.fields]
        headers = by_name((name, masked(f"headers.{name}", value)) for name, value in named)
    # A secret is looked for as it was written too, since sending may spell it another way.
    url = operation.url if mask.finds(operation.url) else str(parsed(operation.url))
    result = {
        "success": 200 <= reply.status < 300,
        "status": reply.status,
        "statusText": masked("statusText", reason.text),
        "headers": headers,
        "content": content.text,
        "bytes": min(len(reply.body), limit_bytes),
        "truncated": len(reply.body) > limit_bytes,
        "url": masked("url", url),
        "method": operation.method,
        "credentials": credentials,
    }
    inexact = {field: flaw for field, flaw in flaws.items() if flaw}
    return result | {"inexact": inexact} if inexact else result
