from typing import Literal

from melra.document import MAX_DURATION_MS, MAX_PATH_CHARS, BadFields, about, document
from melra.effects.terminal.capture import MAX_OUTPUT_CHARS

# Stored requests are recognised by their bytes, in which a limit that was not given is this one.
_NO_LIMIT_GIVEN = 100_000
_USUAL_STDERR_CHARS = 1_000_000
SPAWNING = ("run", "start")


@document
class TerminalOperation:
    kind: Literal["terminal"]
    action: Literal["run", "start", "status", "output", "send", "stop"]
    command: str | None = about(
        "A bare name on PATH, or a path that the policy lists.",
        default=None,
        min_length=1,
        max_length=MAX_PATH_CHARS,
    )
    args: tuple[str, ...] = about("Passed as they are; no shell sees them.", default=())
    cwd: str | None = about("Relative to the workspace.", default=None, max_length=MAX_PATH_CHARS)
    env: dict[str, str] | None = about("Added to a small, fixed environment.", default=None)
    job_id: str | None = about("From the result of `start`.", default=None, max_length=200)
    interactive: bool = about("For `start`: keep stdin open for `send`.", default=False)
    input: str | None = about("Text for the command's stdin.", default=None)
    append_newline: bool = about("End `input` with a newline.", default=True)
    timeout_ms: int = about("How long `run` may take.", default=30_000, ge=1, le=MAX_DURATION_MS)
    max_output_chars: int = about(
        "Of stdout, and of stderr. By default `run` keeps far more for expressions than it shows.",
        default=_NO_LIMIT_GIVEN,
        ge=0,
        le=MAX_OUTPUT_CHARS,
    )

    def __post_init__(self) -> None:
        faults = {}
        if self.action in SPAWNING and self.command is None:
            faults["command"] = f"is required for `{self.action}`"
        if self.action not in SPAWNING and self.job_id is None:
            faults["jobId"] = f"is required for `{self.action}`"
        if self.action == "send" and self.input is None:
            faults["input"] = "is required for `send`"
        env = self.env or {}
        texts = {"command": [self.command], "args": self.args, "cwd": [self.cwd]}
        for key, values in {**texts, "env": [*env, *env.values()]}.items():
            if any("\0" in value for value in values if value):
                faults[key] = "may not contain a NUL character"
        if any(not name or "=" in name for name in env):
            faults["env"] = "a variable's name may not be empty or contain `=`"
        if faults:
            raise BadFields(faults)

    @property
    def kept_chars(self) -> tuple[int, int]:
        """Of stdout, and of stderr. A job keeps less, since each look at it is logged."""
        if self.max_output_chars == _NO_LIMIT_GIVEN and self.action == "run":
            return MAX_OUTPUT_CHARS, _USUAL_STDERR_CHARS
        return self.max_output_chars, self.max_output_chars

    def stdin(self) -> bytes:
        if self.input is None:
            return b""
        # A secret from the environment may hold bytes that are not UTF-8.
        return (self.input + ("\n" if self.append_newline else "")).encode(errors="surrogateescape")
