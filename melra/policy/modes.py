"""What each mode makes of the policy file."""

from dataclasses import replace

from melra.core.values import Mode
from melra.policy.model import (
    DEFAULT_COMMANDS,
    MAX_FILE_BYTES,
    PLAIN_COMMANDS,
    CircuitBreaker,
    Policy,
)


def defaults(mode: Mode, *, interpreters: bool = True) -> dict[str, object]:
    """Keys of the file whose default is not the usual one."""
    keys: dict[str, object] = {} if interpreters else {"allowedCommands": list(PLAIN_COMMANDS)}
    return keys | ({"allowLocalhost": False} if mode is Mode.ENFORCED else {})


def without_a_file(mode: Mode, *, interpreters: bool = True) -> Policy:
    commands = DEFAULT_COMMANDS if interpreters else PLAIN_COMMANDS
    policy = Policy(allowed_commands=commands, allow_localhost=mode is not Mode.ENFORCED)
    return in_force(policy, mode)


def in_force(written: Policy, mode: Mode) -> Policy:
    if mode is Mode.ENFORCED:
        sandbox = "required" if written.sandbox == "auto" else written.sandbox
        # Nothing is added to the commands here, even if they are the default ones.
        return replace(written, sandbox=sandbox, allowed_commands=(*written.allowed_commands,))
    if mode is Mode.UNSAFE_LOCAL:
        # Only what restricts nothing is kept: without its retention, memories would be erased.
        return Policy(
            version=written.version,
            credentials=written.credentials,
            memory_retention=written.memory_retention,
            popups="allow",
            max_file_bytes=MAX_FILE_BYTES,
            circuit_breaker=CircuitBreaker(threshold=0),
            sandbox="off",
        )
    return written
