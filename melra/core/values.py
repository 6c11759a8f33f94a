"""The small immutable values that events, commands and state share."""

import re
from collections.abc import Callable
from enum import StrEnum
from hashlib import blake2b
from typing import Literal, dataclass_transform

from msgspec import Struct
from msgspec.structs import replace

from melra.errors import MelraError

_VARIANTS = dict(zip("0123456789abcdef", "89ab" * 4, strict=True))
_SURROGATE = re.compile(r"[\ud800-\udfff]")

# The host on which a store was made, if that was on SQLite. Any other has a name.
FIRST_HOST = ""
STEP_CAPABILITY, COMMAND_CAPABILITY = "python.call", "terminal.run"


@dataclass_transform(frozen_default=True)
class Value(
    Struct, frozen=True, array_like=True, omit_defaults=True, forbid_unknown_fields=True, gc=False
):
    """Stored by position: a new field goes last and has a default. See `docs/storage.md`."""


# When each of an async body's own timers is to fire, by its id.
Deadlines = tuple[tuple[str, int], ...]


class Effect(StrEnum):
    READ = "read"
    MUTATE = "mutate"
    DESTRUCTIVE = "destructive"


class Risk(StrEnum):
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"
    CRITICAL = "critical"


class Ruling(StrEnum):
    ALLOW = "allow"
    CONFIRM = "confirm"
    DENY = "deny"


class Strength(StrEnum):
    EXECUTION = "execution"  # the operation's own report
    STATE = "state"  # the world, observed afterwards
    INDEPENDENT = "independent"  # a provider, asked through another request
    SEMANTIC = "semantic"  # somebody's judgement
    ATTESTED = "attested"  # a person's word; nothing was observed


class Mode(StrEnum):
    """Laxest first."""

    UNSAFE_LOCAL = "unsafe-local"
    DEVELOPER = "developer"
    ENFORCED = "enforced"

    def is_laxer_than(self, other: "Mode") -> bool:
        return self is not other and list(Mode).index(self) < list(Mode).index(other)


class Cause(StrEnum):
    """Why an attempt ended without a result."""

    ERROR = "error"
    BUG = "bug"  # an error that only a change to a step's code can mend
    DECLINED = "declined"  # its target works, and would not have this one request
    BUDGET = "budget"
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"  # its owner died or was told to stop


class Caller(Value):
    """Somebody who came in through a server, and so may ask only for what the host has exposed."""

    client: str | None = None  # its principal, if it has authenticated as an OAuth client


class Source(Value):
    """The file that declared some code which a stream needs. No other may stand in for it."""

    kind: Literal["workflow", "step", "verifier"]
    name: str
    path: str
    project: str = ""  # its project's name and its place there, which each release shares
    digest: bytes = b""  # of its content


class Trace(Value):
    """A place in an OpenTelemetry trace, as W3C Trace Context has it."""

    id: bytes
    span_id: bytes = b""  # none at the root
    flags: int | None = None  # None if the trace began with a run, and so has no caller to say
    vendors: str = ""  # its `tracestate`


class Origin(Value):
    """What a stream keeps from the moment it was planned, wherever it is resumed."""

    trace_id: str
    workspace: str
    mode: Mode
    digest: str  # of the definition or request, to tell a repeat from a conflict
    caller: Caller | None = None
    host: str = FIRST_HOST  # where `workspace` is
    sources: tuple[Source, ...] = ()
    trace: Trace | None = None  # its caller's span

    @property
    def client(self) -> str | None:
        return self.caller.client if self.caller else None


class Secret(Value):
    """A value that a run's requests only refer to, until the moment of use."""

    name: str
    value: str | None = None  # of a secret input. Any other is in the environment


class CallShape(Value):
    """How a call gave its arguments, which a decorator can see."""

    positional: int = 0
    keywords: tuple[str, ...] = ()


class Program(Value):
    """The call of a Python function that a run comes from. Its body adds the run's nodes."""

    arguments: bytes
    source: str = ""  # its file, in format 1, whose origins have no `sources`
    shape: CallShape | None = None


class Reply(Value):
    """An answer to a question: text, or with `is_json` any other value written as JSON."""

    text: str
    is_json: bool = False


class StepKeys(Value):
    """Ids that stay the same for every attempt at one call, for providers to recognise it by."""

    own: str
    undone: str | None = None  # for a compensation, that of the call that it undoes


class Place(Value):
    """Which of a node's requests a task carries out."""

    node: str
    lane: int = 0
    step: int = 0


class Spend(Value):
    provider: str
    account: str | None
    millionths: int  # of the currency's unit, so that sums are exact
    currency: str


class Classification(Value):
    """All that the core and the policy know about an operation."""

    capability: str
    target: str
    effect: Effect
    risk: Risk
    traits: tuple[str, ...] = ()
    other_targets: tuple[str, ...] = ()  # such as a move's destination
    checks_end_state: bool = False
    idempotent: bool = False  # a change that may be repeated as a read is
    trips_breaker: bool = True
    spend: Spend | None = None
    sandbox: str | None = None  # the one that it runs in
    replaces: bool | None = None  # whether a file is in its way, if that was looked at


class Decision(Value):
    ruling: Ruling
    reason: str
    policy_version: str
    detail: str | None = None  # for a denial, the remedy; for a preapproval, the rule
    grant: str | None = None


class Assessment(Value):
    """What policy made of one resolved operation. An approval is bound to `digest`."""

    classification: Classification
    decision: Decision
    digest: str
    exact: "Assessment | None" = None  # if a hidden value is masked in this one


class Brief(Value):
    """The parts of a request that the core and the receipts need, already redacted."""

    goal: str
    principal: str
    max_duration_ms: int
    max_retries: int
    max_steps: int
    first_backoff_ms: int = 100
    max_backoff_ms: int = 5_000
    is_local: bool = False  # its operation or its evidence means something on one host only
    quoted: tuple[str, ...] = ()  # the hidden values that the request's shown fields hold
    exact_goal: str | None = None  # if there are any


class Challenge(Value):
    id: str
    digest: str
    expires_at: int
    for_operator: bool = False  # it has no phrase, and `--yes` does not meet it

    @property
    def phrase(self) -> str:
        return f"APPROVE {self.digest[:12]}"


class Via(StrEnum):
    PHRASE = "phrase"
    YES_FLAG = "--yes"
    OPERATOR = "operator"


class Approval(Value):
    digest: str
    by: str
    via: Via
    expires_at: int | None = None
    reason: str | None = None

    def is_live(self, now: int) -> bool:
        return self.expires_at is None or now < self.expires_at


class Judgement(Value):
    """A question about a task's result, for somebody other than whoever planned it."""

    id: str
    question: str


class GrantUse(Value):
    task_id: str
    grant: str
    at: int
    millionths: int | None = None


class Baseline(Value):
    """The world just before a change was dispatched."""

    position: int  # of the log, read before the world was observed
    held: tuple[bool | None, ...] = ()  # each predicate that may settle doubt; None: inconclusive
    notes: bytes = b""  # the adapter's own
    touches: tuple[str, ...] = ()  # what the task changes, or says in its evidence that it does


class Evidence(Value):
    type: str
    passed: bool
    summary: str
    strength: Strength
    source: str | None = None
    digest: str | None = None
    inconclusive: bool = False


class Fault(Value):
    """What went wrong, already redacted."""

    code: str
    message: str
    cause: Cause = Cause.ERROR
    exact: str | None = None  # the message, if a hidden value is masked in it

    @classmethod
    def of(cls, error: MelraError, cause: Cause = Cause.ERROR) -> "Fault":
        return cls(error.code, error.message, cause)

    def revealed(self) -> "Fault":
        return Fault(self.code, self.exact, self.cause) if self.exact else self

    def reworded(self, words: Callable[[str], str], **changes: object) -> "Fault":
        """`words` makes the new message from the old, in both of its forms."""
        exact = self.exact and words(self.exact)
        return replace(self, message=words(self.message), exact=exact, **changes)

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


UNPROVEN = Evidence(
    "repeatable", False, "it may have had an effect", Strength.EXECUTION, inconclusive=True
)
APPROVAL_REJECTED = "approval_rejected"


class Observation(Value):
    """A result as a receipt shows it: redacted JSON, and the names of what was hidden."""

    shown: bytes = b"{}"
    hidden: tuple[str, ...] = ()


def describe_host(host: str) -> str:
    return f"host {host}" if host != FIRST_HOST else "the host that first had this store"


def is_text(value: object) -> bool:
    """A `str` can hold half of a surrogate pair, which nothing can store."""
    return isinstance(value, str) and (value.isascii() or _SURROGATE.search(value) is None)


def derive_id(seed: str, label: str) -> str:
    """A UUID that follows from a random one, so that the core needs no random source."""
    raw = blake2b(f"{seed}/{label}".encode(), digest_size=16).hexdigest()
    return f"{raw[:8]}-{raw[8:12]}-4{raw[13:16]}-{_VARIANTS[raw[16]]}{raw[17:20]}-{raw[20:]}"
