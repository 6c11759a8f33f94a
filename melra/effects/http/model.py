import re
from json import dumps
from typing import Any, Literal

from melra.document import MAX_DURATION_MS, MAX_PATH_CHARS, BadFields, about, document
from melra.policy.model import HTTP_TOKEN, MAX_AMOUNT
from melra.urls import MAX_URL_CHARS, fault_in

# Stored requests are recognised by their bytes, in which a limit that was not given is this one.
_NO_LIMIT_GIVEN = 1024 * 1024
MAX_RESPONSE_BYTES = 64 * 1024 * 1024
# Each would let a request reach another site, or be read as two.
_OUR_HEADERS = ("host", "content-length", "transfer-encoding", "upgrade")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_OVERRIDE = re.compile("x-(http-)?method", re.IGNORECASE)
_KEY_NAME = re.compile("idempoten(cy|ce)|(paypal|repeatability)-request-id", re.IGNORECASE)
# What ends a name in JSON, JSON within JSON, a form, a query or XML.
_KEY_FIELD = re.compile(rf"""({_KEY_NAME.pattern})[\w-]{{0,40}}(["'\\\]=:>]|%5D)""", re.IGNORECASE)


@document
class Payment:
    provider: str = about("As a grant's `provider.name`.", min_length=1, max_length=200)
    account: str | None = about("As a grant's `provider.account`.", default=None, max_length=200)
    amount: float = about("In the unit that the grant's limits use.", ge=0, le=MAX_AMOUNT)
    currency: str = about("Such as EUR.", min_length=1, max_length=20)


@document
class HttpOperation:
    kind: Literal["http"]
    action: Literal["request"]
    method: Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"] = "GET"
    url: str = about("Redirects are not followed.", min_length=1, max_length=MAX_URL_CHARS)
    headers: dict[str, str] | None = about("Secrets belong in the policy.", default=None)
    content: str | None = about("The body, as text.", default=None)
    json: Any = about("The body, as any JSON value.", default=None)
    idempotency_key: str | None = about(
        "Sent as Idempotency-Key. It never permits a resend.",
        default=None,
        min_length=1,
        max_length=500,
    )
    spend: Payment | None = about("What it costs, for a grant's limits.", default=None)
    max_response_bytes: int = about(
        "The rest is dropped. The default stands for the most, 64 MiB.",
        default=_NO_LIMIT_GIVEN,
        ge=0,
        le=MAX_RESPONSE_BYTES,
    )
    timeout_ms: int = about("For the whole exchange.", default=30_000, ge=1, le=MAX_DURATION_MS)
    encoding: Literal["text", "base64"] = about(
        "Of the reply's `content`.",
        default="text",
        exclude_if=lambda encoding: encoding == "text",  # so that stored bytes stay the same
    )
    file: str | None = about(
        "The body, as the bytes of a file in the workspace.",
        default=None,
        min_length=1,
        max_length=MAX_PATH_CHARS,
        exclude_if=lambda file: file is None,
    )

    def __post_init__(self) -> None:
        faults = {}
        if fault := fault_in(self.url):
            faults["url"] = fault
        if self.content is not None and self.json is not None:
            faults["json"] = "there is a `content` too; keep one of them"
        if self.file is not None and (self.content is not None or self.json is not None):
            other = "json" if self.content is None else "content"
            faults["file"] = f"there is a `{other}` too; keep one of them"
        elif "\0" in (self.file or ""):
            faults["file"] = "may not contain a NUL character"
        if _CONTROL.search(self.idempotency_key or ""):
            faults["idempotencyKey"] = "may not contain a line break or a control character"
        for name, value in (self.headers or {}).items():
            if not re.fullmatch(HTTP_TOKEN, name):
                faults["headers"] = f"{name!r:.80} cannot be the name of a header"
            elif name.lower() in _OUR_HEADERS:
                faults[f"headers.{name}"] = "is set by the engine; remove it"
            elif _CONTROL.search(value):
                faults[f"headers.{name}"] = "may not contain a line break or a control character"
        if faults:
            raise BadFields(faults)

    @property
    def capability(self) -> str:
        return f"http.{self.method.lower()}"

    @property
    def limit_bytes(self) -> int:
        given = self.max_response_bytes
        return MAX_RESPONSE_BYTES if given == _NO_LIMIT_GIVEN else given

    @property
    def has_idempotency_key(self) -> bool:
        """Also where providers have a header, a parameter or a field of their own for it."""
        texts = (self.url.partition("?")[2], self.content or "", dumps(self.json))
        is_named = any(map(_KEY_NAME.search, self.headers or ()))
        return self.idempotency_key is not None or is_named or any(map(_KEY_FIELD.search, texts))

    @property
    def method_overrides(self) -> list[str]:
        """Many frameworks let a header turn a request into any other method."""
        headers = (self.headers or {}).items()
        return [value.strip().upper() for name, value in headers if _OVERRIDE.match(name)]

    @property
    def is_read(self) -> bool:
        has_body = bool(self.content) or self.json is not None or self.file is not None
        return self.method in ("GET", "HEAD") and not (
            has_body or self.method_overrides or self.spend
        )
