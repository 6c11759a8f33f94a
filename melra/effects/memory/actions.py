"""What each action does to a shelf, and the end state of those that change it."""

from dataclasses import dataclass

from melra.core.values import Evidence, Strength
from melra.effects.adapter import Notes
from melra.effects.attempt import Attempt
from melra.effects.memory import ranking
from melra.effects.memory.model import MemoryOperation
from melra.effects.memory.shelf import EVERYTHING, Memory, Shelf, Where
from melra.errors import MelraError
from melra.evidence.lookup import Result
from melra.evidence.receipts import present, timestamp
from melra.policy.grants import DAY_MS
from melra.policy.model import MemoryRetention

MAX_RESULT_CHARS = 2_000_000


@dataclass(frozen=True)
class Action:
    operation: MemoryOperation  # with its secrets hidden
    shelf: Shelf
    retention: MemoryRetention
    now: int

    def read(self) -> Result:
        operation, where = self.operation, self._selected()
        if not operation.include_superseded:
            where = where.also("NOT superseded")
        wanted = operation.limit + 1
        found: list[tuple[int, float | None]]
        if operation.query is None:
            found = [(number, None) for number in self.shelf.numbers(where, wanted)]
        else:
            found = [*ranking.search(self.shelf, operation.query, where, wanted, self.now)]
        memories, chars = [], 0
        for number, score in found[: operation.limit]:
            memory, superseded = self.shelf.read(number)
            if (chars := chars + len(memory.value)) > MAX_RESULT_CHARS:
                break
            memories.append(self._view(memory, superseded, score))
        return {"memories": memories, "truncated": len(memories) < len(found)}

    def change(self, attempt: Attempt) -> Result:
        """Every change also erases what has expired, since a read may write nothing."""
        self.shelf.erase(self._expired())
        if self.operation.action == "put":
            return self._put(attempt)
        doomed = self.shelf.numbers(self._selected())
        if self.operation.action == "delete" and not doomed:
            raise self._not_found("that id or key")
        self.shelf.erase(doomed)
        if self.operation.action == "clear":
            return {"cleared": len(doomed)}
        return {"deleted": True, "count": len(doomed)}

    def survey(self) -> Notes:
        """What later changes add has higher numbers, so it cannot spoil this one's end state."""
        newest = max(self.shelf.numbers(EVERYTHING, 1), default=0)
        spans = [(0, newest)] * (self.operation.action == "clear")
        if self.operation.action == "delete":
            spans = [(number, number) for number in self.shelf.numbers(self._selected())]
        return {"changes": self.shelf.changes(), "doomed": spans}

    def end_state(self, notes: Notes, result: Result | None) -> Evidence:
        if self.operation.action != "put":
            left = sum(self.shelf.remnants(*span) for span in notes["doomed"])
            summary = f"{left} of the memories remain" if left else "nothing remains of them"
            return Evidence("memory_absent", not left, summary, Strength.STATE)

        found = self.shelf.numbers(self.shelf.with_id(result["id"])) if result else []
        holds = any(self.shelf.read(each)[0].value == self.operation.value for each in found)
        summary = f"the memory is {'stored' if holds else 'not stored'}"
        if not holds and self.shelf.changes() > notes["changes"] + 1:
            holds, summary = True, "the memory was stored, and a later change has removed it"
        return Evidence("memory_stored", holds, summary, Strength.STATE)

    def _put(self, attempt: Attempt) -> Result:
        shelf, memory = self.shelf, self._memory(attempt)
        if memory.expires_at is not None and memory.expires_at <= self.now:
            message = "its expiresAt has passed; give a later time, or none"
            raise MelraError("memory_expired", message)
        if memory.supersedes_id is not None:
            if not shelf.numbers(older := shelf.with_id(memory.supersedes_id)):
                raise self._not_found("the id in supersedesId")
            shelf.supersede(older)
        shelf.erase(shelf.numbers(shelf.with_id(memory.id)))
        shelf.add(memory)
        evicted = self._surplus()
        shelf.erase(evicted)
        expiry = self._expiry(memory)
        return present(stored=True, id=memory.id, expiresAt=expiry, evicted=len(evicted) or None)

    def _memory(self, attempt: Attempt) -> Memory:
        given = self.operation
        return Memory(
            id=given.id or attempt.task_id,
            key=given.key or "",
            value=given.value or "",
            created_at=self.now,
            task_id=attempt.task_id,
            run_id=attempt.tenant.run_id,
            source=given.source,
            confidence=given.confidence,
            tags=tuple(dict.fromkeys(given.tags)),
            speaker=given.speaker,
            episode_id=given.episode_id,
            sequence=given.sequence,
            expires_at=round(given.expires_at.timestamp() * 1000) if given.expires_at else None,
            supersedes_id=given.supersedes_id,
        )

    def _selected(self) -> Where:
        shelf, given = self.shelf, self.operation
        where = EVERYTHING.also("created_at > ?", self._too_old())
        where = where.also("expires_at IS NULL OR expires_at > ?", self.now)
        if given.id is not None:
            where = shelf.with_id(given.id, where)
        fields = [("key", given.key), ("speaker", given.speaker), ("episode", given.episode_id)]
        for field, text in (*fields, *(("tag", tag) for tag in given.tags)):
            if text is not None:
                where = shelf.labelled(field, text, where)
        return where

    def _too_old(self) -> int:
        days = self.retention.max_age_days
        return max(-1, self.now - days * DAY_MS) if days else -1

    def _expired(self) -> list[int]:
        sql = "SELECT number FROM memories WHERE created_at <= ? OR expires_at <= ?"
        return [number for (number,) in self.shelf.run(sql, self._too_old(), self.now)]

    def _surplus(self) -> list[int]:
        """What has been superseded goes first, and then the oldest."""
        if not (kept := self.retention.max_per_scope):
            return []
        sql = "SELECT number FROM memories ORDER BY superseded, number DESC LIMIT -1 OFFSET ?"
        return [number for (number,) in self.shelf.run(sql, kept)]

    def _expiry(self, memory: Memory) -> str | None:
        days = self.retention.max_age_days
        ends = [memory.expires_at, days and memory.created_at + days * DAY_MS]
        end = min(filter(None, ends), default=None)
        return None if end is None else timestamp(end)

    def _view(self, memory: Memory, superseded: bool, score: float | None) -> Result:
        always = {
            "id": memory.id,
            "scope": self.operation.scope,
            "key": memory.key,
            "value": memory.value,
            "source": memory.source,
        }
        return always | present(
            confidence=memory.confidence,
            tags=list(memory.tags),
            speaker=memory.speaker,
            episodeId=memory.episode_id,
            sequence=memory.sequence,
            createdAt=timestamp(memory.created_at),
            expiresAt=self._expiry(memory),
            taskId=memory.task_id,
            workflowId=memory.run_id,
            supersedesId=memory.supersedes_id,
            superseded=superseded or None,
            score=score and float(f"{score:.4g}"),
        )

    def _not_found(self, what: str) -> MelraError:
        message = f"no memory in the scope {self.operation.scope} has {what}; check `scope`"
        return MelraError("memory_not_found", message)
