"""From an operation to its result, with credentials put in on the way out and masked on return."""

import httpcore
import httpx
from msgspec import json

from melra.core.values import Fault
from melra.effects.adapter import NoResult
from melra.effects.attempt import Attempt
from melra.effects.http.connecting import CheckedNetwork
from melra.effects.http.credentials import Broker
from melra.effects.http.exchange import Exchange, Reply
from melra.effects.http.model import HttpOperation
from melra.errors import MelraError
from melra.evidence.lookup import Result
from melra.evidence.redaction import HIDDEN
from melra.urls import without_query


def send(
    operation: HttpOperation,
    broker: Broker,
    attempt: Attempt,
    network: httpcore.NetworkBackend | None = None,
) -> Result:
    try:
        credentials = broker.headers_for(operation.capability, without_query(operation.url))
    except MelraError as error:
        raise NoResult(Fault(error.code, error.message), no_effect=True) from None
    request, secrets = _request(operation, dict(credentials.values())), broker.spellings()
    # Enough more is read that a secret which straddles the limit is still recognised.
    margin = len(secrets[0]) if secrets else 0
    reply = Exchange(network or CheckedNetwork(broker.policy), attempt.begin).run(
        request, operation.max_response_bytes + margin, operation.timeout_ms, attempt.reason_to_stop
    )
    shown = {"url": str(request.url), "method": operation.method, "credentials": list(credentials)}
    return _result(reply, operation.max_response_bytes, secrets) | shown


def _request(operation: HttpOperation, credentials: dict[str, str]) -> httpx.Request:
    headers = httpx.Headers({"User-Agent": "melra", "Accept": "*/*"}, "utf-8")
    content = None if operation.content is None else operation.content.encode()
    if operation.json is not None:
        content, headers["Content-Type"] = json.encode(operation.json), "application/json"
    key = {"Idempotency-Key": operation.idempotency_key} if operation.idempotency_key else {}
    for given in (operation.headers or {}, key, credentials):
        for name, value in given.items():
            headers[name] = value.strip()
    return httpx.Request(operation.method, operation.url, headers=headers, content=content)


def _result(reply: Reply, limit_bytes: int, secrets: list[bytes]) -> Result:
    def masked(data: bytes) -> bytes:
        for secret in secrets:
            data = data.replace(secret, HIDDEN.encode())
        return data

    end = limit_bytes
    for secret in secrets:
        straddling = reply.body.find(secret, max(0, limit_bytes - len(secret) + 1))
        end = min(end, straddling) if straddling >= 0 else end
    headers = httpx.Headers([(masked(name), masked(value)) for name, value in reply.headers])
    return {
        "success": 200 <= reply.status < 300,
        "status": reply.status,
        "statusText": masked(reply.reason).decode(errors="replace"),
        "headers": dict(headers.items()),
        "content": _text(masked(reply.body[:end]), headers),
        "bytes": min(len(reply.body), limit_bytes),
        "truncated": len(reply.body) > limit_bytes,
    }


def _content_type(headers: httpx.Headers) -> str:
    return str(headers.get("content-type", "")).encode("ascii", "ignore").decode()


def _text(body: bytes, headers: httpx.Headers) -> str:
    charset = httpx.Response(200, headers={"content-type": _content_type(headers)}).charset_encoding
    try:
        # Encoded once more, since some codecs can yield half of a surrogate pair.
        return body.decode(charset or "utf-8-sig", "replace").encode(errors="replace").decode()
    except (LookupError, ValueError):
        return body.decode(errors="replace")
