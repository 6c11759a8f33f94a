"""Which of a step's exceptions are worth another attempt."""

from datetime import timedelta

from melra.effects.python.declaration import DeclaredStep, Duration, milliseconds
from melra.errors import Fail, MelraError, exported


@exported
class Retry(MelraError):
    """Raise it in a step: nothing has happened, so try again, `after` that long or its backoff."""

    def __init__(self, after: Duration | None = None) -> None:
        if _has_passed(after):
            after = 0
        self._after_ms = None if after is None else milliseconds(after, "after")
        self._is_from_inner_step = False
        super().__init__("retry", "the step asked to be tried again")

    def __str__(self) -> str:
        return self.message  # Its code would only repeat its class's name.


def _has_passed(after: object) -> bool:
    """A wait that is worked out from a provider's date may come out below zero."""
    seconds = after.total_seconds() if isinstance(after, timedelta) else after
    return isinstance(seconds, int | float) and seconds < 0


def after_ms(error: Exception) -> int | None:
    return error._after_ms if isinstance(error, Retry) else None


def note_leaving_inner_step(error: BaseException | None) -> None:
    if isinstance(error, Retry):
        error._is_from_inner_step = True


class InDoubt(Exception):
    """Carries an exception that proves nothing, whatever `fails_on` and `retry_on` say of it."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def asks_for_retry(error: Exception) -> bool:
    """A step that another has called cannot speak for what its caller had done before."""
    return isinstance(error, Retry) and not error._is_from_inner_step


def is_transient(step: DeclaredStep, error: Exception) -> bool:
    """Whether its author has said so, which also says that it has had no effect."""
    return asks_for_retry(error) or (
        isinstance(error, step.retry_on) and not isinstance(error, Fail)
    )


def is_final(step: DeclaredStep, error: Exception) -> bool:
    """For a step that may be repeated freely."""
    is_unlisted = bool(step.retry_on) and not isinstance(error, (Retry, *step.retry_on))
    return is_unlisted or isinstance(error, Fail)
