"""The HTTP requests, responses and headers that exceptions hold, without their connections."""

import re
from importlib import import_module
from typing import Any

from melra.values.copies import Lost, Reasons, without

Parts = dict[str, Any]

MAX_BODY_BYTES = 4 * 1024 * 1024
_CREDENTIAL = re.compile(r"auth|cookie|token|secret|password|api.?key", re.IGNORECASE)
_WITHHELD = "[not kept]"
_STREAMED = Lost("it was a stream, which had not been read")
_READERS = ("content", "_content", "read", "aread", "iter_bytes", "aiter_bytes", "iter_content")


def bounded(body: Any) -> Any:
    if body is not None and not isinstance(body, str | bytes):
        return _STREAMED
    too_long = Lost(f"only {MAX_BODY_BYTES >> 20} MiB of a body are stored")
    return too_long if len(body or "") > MAX_BODY_BYTES else body


def take_apart(value: Any) -> tuple[str, Parts] | None:
    """The name of its class and its parts, if it is one of these."""
    for base in type(value).__mro__:
        if (name := f"{base.__module__}.{base.__name__}") in _BY_NAME:
            return name, _BY_NAME[name][0](value)
    return None


def put_together(name: str, parts: Parts) -> Any:
    path, _, own = name.rpartition(".")
    module = import_module(path)
    return _BY_NAME[name][1](module, getattr(module, own), parts)


def _body(value: Any) -> Parts:
    return {"lost": body.why} if isinstance(body := bounded(value), Lost) else {"body": body}


def _lost_with_the_body(parts: Parts, names: tuple[str, ...] = _READERS) -> Reasons:
    return dict.fromkeys(names, str(parts["lost"])) if "lost" in parts else {}


def _without_credentials(headers: Any) -> list[tuple[Any, Any]]:
    return [(k, _WITHHELD if _CREDENTIAL.search(str(k)) else v) for k, v in headers]


def _httpx_request_parts(request: Any) -> Parts:
    return {
        "method": request.method,
        "url": str(request.url),
        "headers": _without_credentials(request.headers.raw),
        **_body(vars(request).get("_content", _STREAMED)),
    }


def _httpx_request(httpx: Any, kind: Any, parts: Parts) -> Any:
    request = kind(parts["method"], parts["url"], content=parts.get("body"))
    request.headers = httpx.Headers(parts["headers"])
    return without(request, _lost_with_the_body(parts))


def _httpx_response_parts(response: Any) -> Parts:
    held, names = vars(response), ("_request", "_elapsed", "history", "next_request")
    texts = {k: v for k, v in response.extensions.items() if isinstance(v, bytes)}
    return {
        "status": response.status_code,
        "headers": response.headers.raw,
        "encoding": response.encoding,
        "extensions": texts,
        "attributes": {name: held[name] for name in names if name in held},
        **_body(held.get("_content", _STREAMED)),
    }


def _httpx_response(httpx: Any, kind: Any, parts: Parts) -> Any:
    # The headers come after the body, which they may say is still to be decompressed.
    response = kind(parts["status"], content=parts.get("body"), extensions=parts["extensions"])
    response.headers, response.encoding = httpx.Headers(parts["headers"]), parts["encoding"]
    vars(response).update(parts["attributes"])
    return without(response, _lost_with_the_body(parts))


def _prepared_parts(request: Any) -> Parts:
    headers = _without_credentials((request.headers or {}).items())
    return {"method": request.method, "url": request.url, "headers": headers, **_body(request.body)}


def _prepared(models: Any, kind: Any, parts: Parts) -> Any:
    request = kind()
    request.method, request.url, request.body = parts["method"], parts["url"], parts.get("body")
    request.headers = models.CaseInsensitiveDict(parts["headers"])
    return without(request, _lost_with_the_body(parts, ("body",)))


def _requests_response_parts(response: Any) -> Parts:
    names = ("status_code", "reason", "url", "encoding", "elapsed", "request", "history", "_next")
    return {
        "attributes": {name: getattr(response, name) for name in names},
        "headers": list(response.headers.items()),
        **_body(vars(response).get("_content", _STREAMED)),
    }


def _requests_response(models: Any, kind: Any, parts: Parts) -> Any:
    response = kind()
    response.headers.update(parts["headers"])
    vars(response).update(parts["attributes"], _content=parts.get("body"), _content_consumed=True)
    jar = {"cookies": "a cookie jar cannot be stored, though the headers are"}
    return without(response, jar | _lost_with_the_body(parts))


def _message(client: Any, kind: Any, parts: Parts) -> Any:
    message = kind()
    for name, value in parts["headers"]:
        message[name] = value
    return message


_BY_NAME: dict[str, tuple[Any, Any]] = {
    **{f"{name}.Request": (_httpx_request_parts, _httpx_request) for name in ("httpx", "httpx2")},
    **{
        f"{name}.Response": (_httpx_response_parts, _httpx_response) for name in ("httpx", "httpx2")
    },
    "requests.models.PreparedRequest": (_prepared_parts, _prepared),
    "requests.models.Response": (_requests_response_parts, _requests_response),
    "http.client.HTTPMessage": (lambda message: {"headers": message.items()}, _message),
}
