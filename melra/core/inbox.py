"""The messages that a run has been sent, and has yet to receive."""

from collections.abc import Iterable
from heapq import heappop, heappush

from msgspec import Struct, field

from melra.core.values import Reply, Value

MAX_MESSAGES, MAX_INBOX_CHARS = 100_000, 256 << 20


class Letter(Value):
    """A message, with when and where in the log it came."""

    sequence: int
    at: int
    topic: str
    value: Reply
    by: str
    key: str | None


def sender_name(run_id: str) -> str:
    return f"run:{run_id}"


class Inbox(Struct, array_like=True):
    letters: dict[int, Letter] = field(default_factory=dict)  # by sequence
    by_topic: dict[str, list[int]] = field(default_factory=dict)  # each a heap
    chars: int = 0

    def put(self, letter: Letter) -> None:
        self.letters[letter.sequence] = letter
        heappush(self.by_topic.setdefault(letter.topic, []), letter.sequence)
        self.chars += len(letter.value.text)

    def oldest(self, topics: Iterable[str]) -> Letter | None:
        firsts = [self.by_topic[topic][0] for topic in topics if topic in self.by_topic]
        return self.letters[min(firsts)] if firsts else None

    def take(self, topic: str) -> Letter:
        letter = self.letters.pop(heappop(self.by_topic[topic]))
        if not self.by_topic[topic]:
            del self.by_topic[topic]
        self.chars -= len(letter.value.text)
        return letter
