"""What a definition says that it needs beyond the policy, and what the policy makes of that."""

from dataclasses import replace
from typing import Annotated, Any

from melra.document import BadFields, about, document
from melra.policy.decision import is_never_allowed
from melra.policy.model import Policy, SandboxAllowances

MAX_NEEDS = 100
FIELDS = ("commands", "read", "write", "network")


class _TrueOrCommands:
    """pydantic would otherwise complain once for each member of the union."""

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        message = "must be true, or a list of commands"
        return handler(source) | {"custom_error_type": "network", "custom_error_message": message}

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Any:
        # In a document's schema, `anyOf` is only for what may be null.
        return {"oneOf": handler(schema)["anyOf"]}


@document
class Needs:
    commands: tuple[str, ...] = about("As in allowedCommands.", default=(), max_length=MAX_NEEDS)
    read: tuple[str, ...] = about(
        "What the sandbox hides and commands may read, such as `~/.ssh`.",
        default=(),
        max_length=MAX_NEEDS,
    )
    write: tuple[str, ...] = about(
        "Where else commands may write, from the workspace.", default=(), max_length=MAX_NEEDS
    )
    network: Annotated[bool | tuple[str, ...], _TrueOrCommands()] = about(
        "For all commands, or for these.", default=False
    )

    def __post_init__(self) -> None:
        for key in FIELDS:
            names = getattr(self, key)
            for name in () if isinstance(names, bool) else names:
                if not name or "\0" in name:
                    raise BadFields({key: "an entry may not be empty, or contain a NUL character"})
                if "${{" in name:
                    raise BadFields({key: "takes no expressions; write out each entry"})

    @property
    def is_empty(self) -> bool:
        return not self.as_written()

    def as_written(self) -> dict[str, Any]:
        return {key: value for key in FIELDS if (value := getattr(self, key))}

    def covers(self, other: "Needs") -> bool:
        def within(some: bool | tuple[str, ...], ours: bool | tuple[str, ...]) -> bool:
            if isinstance(some, bool) or isinstance(ours, bool):
                return ours is True or not some
            return set(some) <= set(ours)

        return all(within(getattr(other, key), getattr(self, key)) for key in FIELDS)

    def online(self, policy: Policy) -> tuple[str, ...]:
        """The commands that are to have the network."""
        if isinstance(self.network, bool):
            return (*policy.allowed_commands, *self.commands) * self.network
        return self.network

    def in_words(self) -> list[str]:
        """Each goes on from "it needs to"."""
        online = "any command" if isinstance(self.network, bool) else ", ".join(self.network)
        return [
            *[f"run {', '.join(self.commands)}"] * bool(self.commands),
            *(f"let commands read {path}" for path in self.read),
            *(f"let commands write to {path}" for path in self.write),
            *[f"let {online} use the network"] * bool(self.network),
        ]


def widened(policy: Policy, needs: Needs) -> Policy:
    """Its paths must be absolute, and none of it refused."""
    allows, commands = policy.sandbox_allows, policy.allowed_commands
    return replace(
        policy,
        allowed_commands=type(commands)((*commands, *needs.commands)),
        sandbox_allows=SandboxAllowances(
            read=(*allows.read, *needs.read),
            write=(*allows.write, *needs.write),
            network=(*allows.network, *needs.online(policy)),
        ),
    )


def refusal_of_command(policy: Policy, name: str) -> str | None:
    """For one that the policy does not allow."""
    if is_never_allowed(name):
        return "is never allowed; name the program itself, or a script"
    if not policy.has_default_commands:
        return (
            "is not in allowedCommands, and a list that the policy file or MELRA_NO_INTERPRETERS "
            "gives is complete; add it to the policy file"
        )
    return _refusal_of_any(policy)


def refusal_of_network(policy: Policy) -> str | None:
    """For commands that the policy does not give it to."""
    if "network" in policy.denied_traits:
        return "is in the policy's deniedTraits"
    if "*" not in policy.allowed_domains or not policy.allow_localhost:
        return (
            "would let a command reach what allowedDomains or allowLocalhost rules out; name the "
            "command in the policy's sandboxAllows.network"
        )
    return refusal_of_opening(policy, "network")


def refusal_of_opening(policy: Policy, key: str) -> str | None:
    if policy.sandbox == "required":
        return (
            'would open the sandbox, and the policy says "sandbox": "required"; add it to '
            f"sandboxAllows.{key} there"
        )
    return _refusal_of_any(policy)


def _refusal_of_any(policy: Policy) -> str | None:
    if policy.mutations == "deny":
        return 'is only of use to a change, and the policy says "mutations": "deny"'
    if policy.capabilities:
        return "is beyond a policy with grants, which denies all else; add it to the policy file"
    return None
