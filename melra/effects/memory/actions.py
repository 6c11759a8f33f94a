"""What each action does to a shelf, and the end state of those that change it."""

from dataclasses import dataclass

from melra.core.values import Evidence, Strength
from melra.effects.adapter import Notes
from melra.effects.attempt import Attempt
from melra.effects.masking import Mask
from melra.effects.memory import ranking
from melra.effects.memory.model import DEFAULT_LIMIT, MemoryOperation, milliseconds
from melra.effects.memory.secrets import secret_in
from melra.effects.memory.shelf import EVERYTHING, Memory, Shelf, Where
from melra.errors import MelraError
from melra.evidence.inexact import INEXACT
from melra.evidence.lookup import Result
from melra.policy.grants import DAY_MS
from melra.policy.model import MemoryRetention
from melra.shown import present, timestamp

MAX_RESULT_CHARS = 2_000_000


@dataclass(frozen=True)
class Action:
    operation: MemoryOperation
    shelf: Shelf
    workspace: str
    retention: MemoryRetention
    credentials: Mask
    now: int

    def read(self) -> Result:
        operation, where = self.operation, self._selected()
        where = where.also("expires_at IS NULL OR expires_at > ?", self.now)
        if not operation.include_superseded:
            where = where.also("NOT superseded")
        wanted = operation.limit + 1
        found: list[tuple[int, float | None]]
        if operation.query is None:
            found = [(number, None) for number in self.shelf.numbers(where, wanted)]
        else:
            found = [*ranking.search(self.shelf, operation.query, where, wanted, self.now)]
        memories, chars, flaw = [], 0, None
        # A search wants only the best, and a limit that was chosen wants only that many.
        if operation.query is None and len(found) > operation.limit == DEFAULT_LIMIT:
            flaw = f"was cut at the default of {DEFAULT_LIMIT}; raise `limit`"
        for number, score in found[: operation.limit]:
            memory, superseded = self.shelf.read(number)
            if (chars := chars + len(memory.value)) > MAX_RESULT_CHARS:
                flaw = f"was cut at {MAX_RESULT_CHARS:,} characters; add a filter"
                break
            memories.append(self._view(memory, superseded, score))
        result: Result = {"memories": memories, "truncated": len(memories) < len(found)}
        return result | {INEXACT: {"memories": flaw}} if flaw else result

    def change(self, attempt: Attempt) -> Result:
        """Every change also erases what is past keeping, since a read may write nothing."""
        if self.operation.action == "put":
            self.shelf.erase(self._past_keeping())
            return self._put(attempt)
        doomed = self.shelf.numbers(self._selected())
        if self.operation.action == "delete" and not doomed:
            raise self._not_found("that id or key")
        self.shelf.erase([*{*doomed, *self._past_keeping()}])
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

        holds = result is not None and self._holds(result)
        summary = f"the memory is {'stored' if holds else 'not stored'}"
        if not holds and self.shelf.changes() > notes["changes"] + 1:
            holds, summary = True, "the memory was stored, and a later change has removed it"
        return Evidence("memory_stored", holds, summary, Strength.STATE)

    def _holds(self, stored: Result) -> bool:
        found = map(self.shelf.read, self.shelf.numbers(self.shelf.with_id(stored["id"])))
        # A task that was left unverified under format 1 may have stored its text redacted.
        return any(stored["redacted"] or each.value == self.operation.value for each, _ in found)

    def _put(self, attempt: Attempt) -> Result:
        self._refuse_secrets()
        shelf, memory = self.shelf, self._memory(attempt)
        if memory.expires_at is not None and memory.expires_at <= self.now:
            message = "its expiresAt has passed; give a later time, or none"
            raise MelraError("memory_expired", message)
        live_before = self._counted()
        if memory.supersedes_id is not None:
            if not shelf.numbers(older := shelf.with_id(memory.supersedes_id)):
                raise self._not_found("the id in supersedesId")
            shelf.supersede(older, self.now)
        shelf.erase(shelf.numbers(shelf.with_id(memory.id)))
        shelf.add(memory, [*self.operation.labels, ("workspace", self.workspace)])
        evicted = self._make_room(live_before)
        return present(
            stored=True,
            id=memory.id,
            expiresAt=_when(memory.expires_at),
            redacted=False,
            evicted=evicted or None,
        )

    def _refuse_secrets(self) -> None:
        for field, text in self.operation.texts:
            if kind := secret_in(text, self.credentials):
                raise MelraError(
                    "memory_holds_secret",
                    f"`{field}` holds {kind}, which any later search could read, so nothing was "
                    "stored. Leave it out, or say where it is kept",
                )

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
            expires_at=milliseconds(given.expires_at) if given.expires_at else None,
            supersedes_id=given.supersedes_id,
        )

    def _selected(self) -> Where:
        shelf, given = self.shelf, self.operation
        where = EVERYTHING if given.id is None else shelf.with_id(given.id)
        for field, text in given.labels:
            where = shelf.labelled(field, text, where)
        return where

    def _past_keeping(self) -> list[int]:
        """A policy's limits apply only to what its own workspace stored."""
        doomed = self.shelf.expired(self.now)
        if days := self.retention.max_age_days:
            doomed += self.shelf.superseded_by(self.now - days * DAY_MS, self.workspace)
        return doomed

    def _make_room(self, live_before: int) -> int:
        """Erases the oldest of the superseded, and says how many. No other memory gives way."""
        if not (cap := self.retention.max_per_scope):
            return 0
        if (live := self._counted()) > max(cap, live_before):
            raise MelraError(
                "memory_full",
                f"the scope {self.operation.scope} has the {cap:,} memories that the policy "
                "allows; delete some, or raise memoryRetention.maxPerScope",
            )
        self.shelf.erase(evicted := self._own("superseded")[max(cap - live, 0) :])
        return len(evicted)

    def _counted(self) -> int:
        """How many count towards the cap."""
        return len(self._own("NOT superseded")) if self.retention.max_per_scope else 0

    def _own(self, condition: str) -> list[int]:
        where = self.shelf.labelled("workspace", self.workspace, EVERYTHING.also(condition))
        return self.shelf.numbers(where)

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
            expiresAt=_when(memory.expires_at),
            taskId=memory.task_id,
            workflowId=memory.run_id,
            supersedesId=memory.supersedes_id,
            superseded=superseded or None,
            score=score and float(f"{score:.4g}"),
        )

    def _not_found(self, what: str) -> MelraError:
        message = f"no memory in the scope {self.operation.scope} has {what}; check `scope`"
        return MelraError("memory_not_found", message)


def _when(at: int | None) -> str | None:
    return None if at is None else timestamp(at)
