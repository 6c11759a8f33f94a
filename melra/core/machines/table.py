"""A state machine that is nothing but its table."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Generic, NamedTuple, TypeVar

from melra.errors import IllegalMove

S = TypeVar("S", bound=StrEnum)


class Move(NamedTuple, Generic[S]):
    event: str
    sources: Sequence[S]
    target: S
    meaning: str


class Machine(Generic[S]):
    def __init__(self, name: str, first: S, moves: Sequence[Move[S]]) -> None:
        self.name = name
        self.first = first
        self.moves = moves
        self.legal = frozenset(
            (source, move.event, move.target) for move in moves for source in move.sources
        )

    def move(self, source: S, event: str, target: S) -> S:
        if (source, event, target) not in self.legal:
            raise IllegalMove(f"{event} cannot take a {self.name} from {source} to {target}")
        return target

    def diagram(self) -> str:
        """The table as a Mermaid state diagram."""
        arrows = [
            f"    {source} --> {move.target}: {move.meaning}"
            for move in self.moves
            for source in move.sources
        ]
        return "\n".join(["stateDiagram-v2", f"    [*] --> {self.first}", *arrows])
