"""A task request: one operation, and how to tell whether it worked."""

from dataclasses import replace
from typing import Any, Literal, cast

from melra.document import MAX_DURATION_MS, MAX_TEXT_CHARS, BadFields, about, document, is_unset
from melra.effects.operations import Operation
from melra.errors import InvalidDocument
from melra.evidence.predicates import Predicate, Semantic
from melra.policy.model import EffectName
from melra.spec.limit import Limits, limits_on
from melra.spec.validation import adapter_for, encode, validate
from melra.spec.written import without_schema
from melra.values.digits import may_have_fractions, read_keeping_digits

DEFAULT_DURATION_MS = 120_000
MAX_PREDICATES = 100
NO_OPINIONS = "`semantic` goes only in a request's requiredEvidence"
# Lets an operation's own timeout fire first, since its message says more.
_TIMEOUT_MARGIN_MS = 5_000

# Format 1 has no such key, and an approval is for the exact bytes.
_ONLY_IF_SET = {"limit"}

Predicates = tuple[Predicate, ...]


@document
class Principal:
    kind: Literal["organization", "human", "harness", "agent", "session", "subagent", "service"]
    # A slash or a wildcard could make one principal read as a chain, or as a pattern.
    id: str = about("Any name without `/`.", min_length=1, max_length=200, pattern="^[^/]+$")

    def __str__(self) -> str:
        return f"{self.kind}:{self.id}"


@document
class Identity:
    principal: Principal = about("Who acts.")
    on_behalf_of: tuple[Principal, ...] = about("Outermost first.", default=(), max_length=32)

    @property
    def chain(self) -> str:
        return "/".join(map(str, (*self.on_behalf_of, self.principal)))


@document
class Budget:
    max_steps: int = about("The most attempts in all.", default=10, ge=1, le=1000)
    max_duration_ms: int | None = about(
        "For all attempts together. By default 120000, or more if timeoutMs is longer.",
        default=None,
        ge=1,
        le=MAX_DURATION_MS,
    )
    max_retries: int = about("For reads and what is `repeatable`.", default=2, ge=0, le=1000)


LOCAL_AGENT = Identity(principal=Principal(kind="agent", id="local"))


@document
class Request:
    goal: str = about("What it is for, in words.", min_length=1, max_length=MAX_TEXT_CHARS)
    operation: Operation = about("What to do.")
    required_evidence: Predicates = about(
        "All of these must hold for it to succeed.", default=(), max_length=MAX_PREDICATES
    )
    reconciliation: Predicates = about(
        "How to tell, after a crash, that a change landed: state that is false before it and true "
        "after it, such as a file that it makes. Without one it may have to wait for a person.",
        default=(),
        max_length=MAX_PREDICATES,
    )
    forbidden_effects: tuple[EffectName, ...] = about("Denied if it has one.", default=())
    constraints: tuple[str, ...] = about("Must be empty: prose cannot be enforced.", default=())
    budget: Budget = about("Limits on time and attempts.", default=Budget())
    identity: Identity | None = about("By default `agent:local`.", default=None)
    request_key: str | None = about(
        "The same key and request give the same task.", default=None, min_length=1, max_length=500
    )
    limit: Limits | None = limits_on("its task, which waits before it starts")
    repeatable: bool = about("It is safe to do twice.", default=False, exclude_if=is_unset)
    approval: bool = about("Always ask first.", default=False, exclude_if=is_unset)

    def __post_init__(self) -> None:
        if self.repeatable and getattr(self.operation, "spend", None):
            raise BadFields({"repeatable": "cannot go with `spend`, which is counted once"})
        if Semantic in map(type, self.reconciliation):
            raise BadFields(
                {"reconciliation": NO_OPINIONS + "; a person settles doubt with `melra resolve`"}
            )

    @property
    def predicates(self) -> Predicates:
        return (*self.required_evidence, *self.reconciliation)

    @property
    def questions(self) -> tuple[str, ...]:
        if not (declared := self.required_evidence):
            return ()
        return tuple([each.question for each in declared if isinstance(each, Semantic)])

    @property
    def actor(self) -> Identity:
        return self.identity or LOCAL_AGENT

    @property
    def max_duration_ms(self) -> int:
        operation = self.operation
        timeout_ms = getattr(operation, "timeout_ms", 0) + getattr(operation, "wait_ms", 0)
        default = max(DEFAULT_DURATION_MS, timeout_ms + _TIMEOUT_MARGIN_MS)
        return self.budget.max_duration_ms or default

    @property
    def settling_predicates(self) -> Predicates:
        return self.reconciliation or self.required_evidence


def read_request(raw: Any, source: str) -> Request:
    request, problems = validate(Request, without_schema(raw), "request_invalid")
    if problems:
        raise InvalidDocument(source, problems)
    return cast(Request, request)


def encode_request(request: Request) -> bytes:
    return encode(Request, request, None if request.limit else _ONLY_IF_SET)


def decode_request(stored: bytes) -> Request:
    request: Request = adapter_for(Request).validator.validate_json(stored)
    if request.operation.kind != "python" or not may_have_fractions(stored):
        return request
    # It was accepted when it was planned, so its numbers stand as they are stored.
    call = read_keeping_digits(stored)["operation"]
    operation = replace(
        request.operation, args=tuple(call.get("args", ())), kwargs=call.get("kwargs")
    )
    return replace(request, operation=operation)


def encode_predicates(predicates: Predicates) -> bytes:
    return encode(Predicates, predicates)


def decode_predicates(stored: bytes) -> Predicates:
    return cast(Predicates, adapter_for(Predicates).validate_json(stored))
