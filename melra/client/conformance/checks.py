"""Declaring a check."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from melra.client.conformance.subject import Subject

Body = Callable[[Subject], Awaitable[None]]


class Check(NamedTuple):
    name: str
    level: int
    claim: str
    body: Body


class Level(list[Check]):
    """Its checks, none of which relies on another having run."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self._number = number

    def check(self, claim: str) -> Callable[[Body], Body]:
        def declare(body: Body) -> Body:
            self.append(Check(body.__name__, self._number, claim, body))
            return body

        return declare
