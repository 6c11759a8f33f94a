"""The policy file."""

from datetime import datetime
from typing import Any, Literal

from melra.document import MAX_DURATION_MS, BadFields, about, document
from melra.policy.patterns import misplaced_host


class DefaultCommands(tuple[str, ...]):
    """A list that nobody has written out, so a run's `needs` may add to it."""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        return handler(tuple[str, ...])  # Or the JSON Schema would lose its default.


PLAIN_COMMANDS = ("cat", "echo", "git", "head", "ls", "pwd", "rg", "tail", "wc")
DEFAULT_COMMANDS = DefaultCommands(
    (*PLAIN_COMMANDS, "node", "npm", "npx", "pnpm", "python", "python3", "pytest", "uv")
)
HTTP_TOKEN = r"^[A-Za-z0-9!#$%&'*+.^_`|~-]+$"
MAX_AMOUNT = 10**18
MAX_FILE_BYTES = 256 * 1024 * 1024

EffectName = Literal["read", "mutate", "destructive"]
Trait = Literal["network", "package-install"]


@document
class Preapproval:
    capability: str = about("Such as `file.write`; `*` matches any text.", min_length=1)
    target: str = about("Such as `dist/*` or `command:git`.", default="*")

    def __post_init__(self) -> None:
        if fault := misplaced_host(self.capability, self.target):
            raise BadFields({"target": fault})


@document
class ProviderLimits:
    name: str
    account: str | None = None
    amount_max: float | None = about(
        "The most that one operation may spend.", default=None, ge=0, le=MAX_AMOUNT
    )
    daily_max: float | None = about(
        "The most that any 24 hours may spend.", default=None, ge=0, le=MAX_AMOUNT
    )


@document
class Grant:
    id: str = about("Names the grant in receipts, and keys its count.", min_length=1)
    capability: str = about("Such as `file.*`.", min_length=1)
    effects: tuple[EffectName, ...] = about("The effects that it covers.")
    target: str = "*"
    principal: str = about("Matched against the acting principal, `kind:id`.", default="*")
    valid_until: datetime | None = about("ISO 8601, with a zone.", default=None)
    policy_version: str | None = about("Void under any other policy version.", default=None)
    max_operations: int | None = about("How many tasks it covers in all.", default=None, ge=0)
    provider: ProviderLimits | None = None

    def __post_init__(self) -> None:
        if self.valid_until and self.valid_until.tzinfo is None:
            raise BadFields({"validUntil": "needs a time zone, as in 2030-01-01T00:00:00Z"})
        if fault := misplaced_host(self.capability, self.target):
            raise BadFields({"target": fault})


@document
class CredentialSource:
    env: str | None = about("A variable in the engine's environment.", default=None, min_length=1)
    file: str | None = about("A path, from the policy's folder.", default=None, min_length=1)

    def __post_init__(self) -> None:
        if (self.env is None) == (self.file is None):
            raise BadFields({"env": "give either `env` or `file`"})
        if "\0" in (self.env or self.file or ""):
            raise BadFields({"env" if self.env else "file": "may not contain a NUL character"})


@document
class CredentialHeader:
    header: str = about("A header's name, such as Authorization.", pattern=HTTP_TOKEN)
    scheme: str | None = about("One word, such as Bearer.", default=None, pattern=HTTP_TOKEN)


@document
class Credential:
    source: CredentialSource
    inject: CredentialHeader
    hosts: tuple[str, ...] = about("Where it may be sent, such as `*.example.com`.", min_length=1)
    capability: str = about("Such as `http.post:https://example.com/v1/*`.", default="*")

    def __post_init__(self) -> None:
        target = self.capability.split(":", 1)[-1]
        if fault := misplaced_host("http", target) or misplaced_host("http", self.capability):
            raise BadFields({"capability": fault})


@document
class CircuitBreaker:
    threshold: int = about("Failures in a row that open it; 0 is off.", default=3, ge=0, le=1000)
    cooldown_ms: int = about("How long it stays open.", default=60_000, ge=0, le=MAX_DURATION_MS)


@document
class MemoryRetention:
    max_age_days: int = about(
        "How long a superseded memory is kept; 0 is for ever.", default=30, ge=0, le=36_500
    )
    max_per_scope: int = about(
        "A full scope takes no more; 0 is no limit.", default=0, ge=0, le=10**9
    )


@document
class SandboxAllowances:
    read: tuple[str, ...] = about("Logins that commands may read, such as `~/.ssh`.", default=())
    write: tuple[str, ...] = about("Paths, from the policy's folder.", default=())
    network: tuple[str, ...] = about("Commands that always get the network.", default=())

    def __post_init__(self) -> None:
        for key, paths in (("read", self.read), ("write", self.write)):
            if any(not path or "\0" in path for path in paths):
                raise BadFields({key: "a path may not be empty, or contain a NUL character"})


@document
class Policy:
    version: str = about("Your own label, copied into every receipt.", default="1", max_length=200)
    workspace_root: str | None = about("No path may lie outside this directory.", default=None)
    allowed_commands: tuple[str, ...] = about("Bare names, or paths.", default=DEFAULT_COMMANDS)
    allowed_domains: tuple[str, ...] = ("*",)
    allow_localhost: bool = about("In enforced mode the default is false.", default=True)
    popups: Literal["block", "allow"] = "block"
    mutations: Literal["confirm", "deny"] = about("What a change meets.", default="confirm")
    preapproved: tuple[Preapproval, ...] = about("Changes that run unattended.", default=())
    approval_ttl_ms: int = about(
        "How long a challenge lasts.", default=300_000, ge=1, le=365 * MAX_DURATION_MS
    )
    max_file_bytes: int = about(
        "The largest file that is read or written.", default=10_485_760, ge=0, le=MAX_FILE_BYTES
    )
    denied_traits: tuple[Trait, ...] = ()
    capabilities: tuple[Grant, ...] = about("If any are listed, all else is denied.", default=())
    credentials: dict[str, Credential] | None = None
    circuit_breaker: CircuitBreaker = about("Stops a failing target.", default=CircuitBreaker())
    memory_retention: MemoryRetention = about("How long memories last.", default=MemoryRetention())
    sandbox: Literal["auto", "required", "off"] = about("For commands.", default="auto")
    sandbox_allows: SandboxAllowances = about("Openings in it.", default=SandboxAllowances())
    unhinged: Literal[False] = False

    def __post_init__(self) -> None:
        names = [grant.id for grant in self.capabilities]
        if twice := sorted({name for name in names if names.count(name) > 1}):
            raise BadFields({"capabilities": f"two grants have the id {twice[0]!r}; rename one"})

    @property
    def has_default_commands(self) -> bool:
        return isinstance(self.allowed_commands, DefaultCommands)
