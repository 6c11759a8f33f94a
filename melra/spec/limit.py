"""`limit`, as a definition, a node or a request declares it. It means what `melra.Limit` does."""

from melra.core.limits import MAX_KEY_CHARS, MAX_LIMITS, MAX_SIZE, LimitTerms, LimitUse
from melra.document import MAX_DURATION_MS, BadFields, about, document, may_stand_alone
from melra.errors import Problem

_SECOND_MS = 1000
_MAX_PER_MS = 10 * 365 * MAX_DURATION_MS


@may_stand_alone
@document
class Limit:
    """It holds across all processes that share the store."""

    name: str = about(
        "Letters, digits and `_`; after the first, also `.`, `:` and `-`. All who use it share it.",
        max_length=200,
        pattern=r"^\w[\w.:-]*$",
    )
    concurrency: int | None = about("The most at a time.", default=None, ge=1, le=MAX_SIZE)
    rate: int | None = about("The most starts in any perMs.", default=None, ge=1, le=MAX_SIZE)
    per_ms: int = about("The span of a rate.", default=_SECOND_MS, ge=1, le=_MAX_PER_MS)
    key: str | None = about(
        "Each key gets an allowance of its own.", default=None, max_length=MAX_KEY_CHARS
    )

    def __post_init__(self) -> None:
        if self.concurrency is None and self.rate is None:
            raise BadFields({"name": "limits nothing; add a `concurrency`, a `rate` or both"})
        if self.rate is None and self.per_ms != _SECOND_MS:
            raise BadFields({"perMs": "goes with a `rate`; say how many, as in rate: 10"})

    def terms(self, declared_at: int) -> LimitTerms:
        return LimitTerms(self.name, self.concurrency, self.rate, self.per_ms, declared_at)

    def use(self, declared_at: int) -> LimitUse:
        return LimitUse(self.terms(declared_at), self.key)


Limits = tuple[Limit, ...]


def limits_on(what: str) -> Limits | None:
    """The field. It is None unless it is written, so that no other document's bytes change."""
    field: None = about(f"One limit, or a list, on {what}.", default=None, max_length=MAX_LIMITS)
    return field


def not_for_clients(path: str) -> Problem:
    message = "is not for a server's clients, since limits are shared by the whole store"
    return Problem("limit_not_allowed", path, f"{message}; leave it out")
