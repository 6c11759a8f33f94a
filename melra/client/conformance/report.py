"""What grading found."""

from dataclasses import dataclass
from typing import Any

DOES_NOT_PROVE = (
    "That the endpoint is honest: every effect was seen through its own reads.",
    "That anything survives a crash or a power cut, or is safe under concurrent calls.",
    "Anything about workflows, judging, or operations other than those on files.",
    "That a person gave an approval: whoever plans a task is shown its phrase.",
    "That work is confined to the workspace, or that the endpoint keeps strangers out.",
)


@dataclass(frozen=True)
class Mark:
    name: str
    level: int
    claim: str
    failure: str | None

    def as_json(self) -> dict[str, Any]:
        shown = {"name": self.name, "level": self.level, "claim": self.claim}
        why = {} if self.failure is None else {"detail": self.failure}
        return shown | {"passed": self.failure is None} | why


@dataclass(frozen=True)
class Report:
    endpoint: str
    requested_level: int
    marks: list[Mark]
    path: str
    left_behind: list[str]

    @property
    def level(self) -> int:
        """The highest at which, and below which, every check passed."""
        failed = (each.level for each in self.marks if each.failure is not None)
        return min(failed, default=self.requested_level + 1) - 1

    @property
    def passed(self) -> bool:
        return self.level == self.requested_level

    def as_json(self) -> dict[str, Any]:
        return {
            "endpoint": self.endpoint,
            "requestedLevel": self.requested_level,
            "level": self.level,
            "passed": self.passed,
            "checks": [each.as_json() for each in self.marks],
            "path": self.path,
            "leftBehind": self.left_behind,
            "doesNotProve": list(DOES_NOT_PROVE),
        }
