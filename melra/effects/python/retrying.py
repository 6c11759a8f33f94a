"""Which of a step's exceptions are worth another attempt."""

from melra.effects.python.declaration import DeclaredStep, Duration, milliseconds
from melra.errors import Fail, MelraError, exported


@exported
class Retry(MelraError):
    """Raise it in a step: nothing has happened, so try again, `after` that long or its backoff."""

    def __init__(self, after: Duration | None = None) -> None:
        self.after_ms = None if after is None else milliseconds(after, "after")
        self.is_from_inner_step = False
        super().__init__("retry", "the step asked to be tried again")


class InDoubt(Exception):
    """Carries an exception that proves nothing, whatever `fails_on` and `retry_on` say of it."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def asks_for_retry(error: Exception) -> bool:
    """A step that another has called cannot speak for what its caller had done before."""
    return isinstance(error, Retry) and not error.is_from_inner_step


def is_transient(step: DeclaredStep, error: Exception) -> bool:
    """Whether its author has said so, which also says that it has had no effect."""
    return asks_for_retry(error) or (
        isinstance(error, step.retry_on) and not isinstance(error, Fail)
    )


def is_final(step: DeclaredStep, error: Exception) -> bool:
    """For a step that may be repeated freely."""
    is_unlisted = bool(step.retry_on) and not isinstance(error, (Retry, *step.retry_on))
    return is_unlisted or isinstance(error, Fail)
