from datetime import datetime
from typing import Literal

from melra.document import MAX_TEXT_CHARS, BadFields, about, document

Scope = Literal["session", "task", "project", "workspace", "user", "procedural"]

SHARED_BY_WORKSPACES = ("user", "procedural")
READS = ("search", "list")
MAX_VALUE_CHARS = 100_000
MAX_NAME_CHARS = 1_000
MAX_TAGS = 100
DEFAULT_LIMIT = 20
MAX_LIMIT = 1_000
_LAST_YEAR = 9998  # a later one may not exist in UTC

# Any other is refused, and not ignored: `clear` with a tag must not clear everything.
_SELECTORS = {"delete": ("id", "key"), "clear": ()}


def milliseconds(at: datetime) -> int:
    return round(at.timestamp() * 1000)


@document
class MemoryOperation:
    kind: Literal["memory"]
    action: Literal["search", "list", "put", "delete", "clear"]
    scope: Scope = about(
        "`user` and `procedural` are shared by all workspaces.", default="workspace"
    )
    id: str | None = about(
        "A `put` replaces the memory that has it.",
        default=None,
        min_length=1,
        max_length=MAX_NAME_CHARS,
    )
    key: str | None = about(
        "A short name. Several memories may share one.",
        default=None,
        min_length=1,
        max_length=MAX_NAME_CHARS,
    )
    value: str | None = about("What to remember.", default=None, max_length=MAX_VALUE_CHARS)
    query: str | None = about("Any text.", default=None, max_length=MAX_TEXT_CHARS)
    source: str | None = about("Where it came from.", default=None, max_length=MAX_TEXT_CHARS)
    confidence: float = about("A doubtful memory ranks lower.", default=1, ge=0, le=1)
    tags: tuple[str, ...] = about("A filter needs all of them.", default=(), max_length=MAX_TAGS)
    speaker: str | None = about(
        "Who said it.", default=None, min_length=1, max_length=MAX_NAME_CHARS
    )
    episode_id: str | None = about(
        "The conversation that it is part of.",
        default=None,
        min_length=1,
        max_length=MAX_NAME_CHARS,
    )
    sequence: int | None = about("Its turn in the episode.", default=None, ge=0, le=2**53)
    expires_at: datetime | None = about(
        "ISO 8601, with a zone. Without it, a memory lasts.", default=None
    )
    supersedes_id: str | None = about(
        "The memory that this one corrects.", default=None, min_length=1, max_length=MAX_NAME_CHARS
    )
    include_superseded: bool = about("For `search` and `list`.", default=False)
    limit: int = about("For `search` and `list`.", default=DEFAULT_LIMIT, ge=1, le=MAX_LIMIT)

    def __post_init__(self) -> None:
        given = self._given()
        strays = (name for name in given if name not in _SELECTORS.get(self.action, given))
        faults = dict.fromkeys(strays, f"does not belong to `{self.action}`; remove it")
        if self.action == "put":
            faults |= {
                name: "is required for `put`" for name in ("key", "value") if name not in given
            }
        if self.action == "delete" and self.id is None and self.key is None:
            faults["id"] = "give the `id` or the `key` of what to delete"
        if self.id is not None and self.id == self.supersedes_id:
            faults["supersedesId"] = "is its own `id`; remove one of them"
        if any(not 0 < len(tag) <= MAX_NAME_CHARS for tag in self.tags):
            faults["tags"] = f"each needs 1 to {MAX_NAME_CHARS} characters"
        if (end := self.expires_at) and (end.tzinfo is None or end.year > _LAST_YEAR):
            faults["expiresAt"] = "needs a time zone and a year up to 9998: 2030-01-01T00:00:00Z"
        if faults:
            raise BadFields(faults)

    @property
    def labels(self) -> list[tuple[str, str]]:
        """What a `put` can be found by, and what any other action looks for."""
        fields = {"key": self.key, "source": self.source, "speaker": self.speaker}
        given = [*fields.items(), ("episode", self.episode_id), *(("tag", t) for t in self.tags)]
        return [(field, text) for field, text in dict.fromkeys(given) if text is not None]

    @property
    def texts(self) -> list[tuple[str, str]]:
        """Each text that a `put` would store, with its field's name."""
        given = [*self._given().items(), *(("tags", tag) for tag in self.tags)]
        return [(name, text) for name, text in given if isinstance(text, str) and name != "query"]

    def _given(self) -> dict[str, object]:
        fields = {
            "id": self.id,
            "key": self.key,
            "value": self.value,
            "query": self.query,
            "source": self.source,
            "tags": self.tags or None,
            "speaker": self.speaker,
            "episodeId": self.episode_id,
            "sequence": self.sequence,
            "expiresAt": self.expires_at,
            "supersedesId": self.supersedes_id,
        }
        return {name: value for name, value in fields.items() if value is not None}
