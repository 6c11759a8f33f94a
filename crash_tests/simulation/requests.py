"""The requests that a run makes. The first word of a goal says what kind each is."""

from functools import cache
from typing import NamedTuple

from msgspec import json

from melra.spec import stored
from melra.spec.request import encode_request, read_request

READ = "read"
IDEMPOTENT = "idempotent"
# Mutations, by what can settle doubt about them.
CHECKED = "checked"  # a check that tells either way
WITNESSED = "witnessed"  # evidence, which may have held beforehand
GUARDED = "guarded"  # the same, or for a step a check, and it needs approval
FENCED = "fenced"  # a step's check that makes the world refuse what has not landed
BLIND = "blind"  # nothing

KINDS = {CHECKED: 3, WITNESSED: 3, BLIND: 1, GUARDED: 4, READ: 2, IDEMPOTENT: 1}
QUESTIONS = {0: 10, 1: 2, 2: 1}  # how many a judge must answer

# In a step's name.
PLAIN, ASYNC, TIMED, UNTIMED = "plain", "async", "timed", "untimed"
RETRIED, LIMITED = "retried", "limit-"
TIMEOUT_SECONDS = 0.1
RETRIES = 2

COIN = "coin"  # a file that is there or not at random, for a node's own predicates
COIN_PREDICATES = json.encode([{"type": "file_exists", "path": COIN}])
_ASKED = ("good?", "sure?")


class Summary(NamedTuple):
    kind: str
    goal: str  # also the file that shows it to have landed
    questions: int
    is_step: bool

    @property
    def is_mutation(self):
        return self.kind not in (READ, IDEMPOTENT)

    @property
    def has_timeout(self):
        return f".{TIMED}." in self.goal

    @property
    def has_check(self):
        return self.is_step and self.kind in (CHECKED, GUARDED, FENCED)

    @property
    def is_retried(self):
        return f".{RETRIED}." in self.goal

    @property
    def limits(self):
        return self.goal.partition(f".{LIMITED}")[2].partition(".")[0]

    @property
    def can_outlive_its_timeout(self):
        """An async step is cancelled, and an idempotent one is waited for."""
        return self.has_timeout and f".{PLAIN}." in self.goal and self.kind != IDEMPOTENT


@cache
def request(kind, name, questions):
    return encode_request(read_request(written(kind, name, questions), "the simulation"))


def template(kind, name, questions, expression):
    raw = written(kind, name, questions)
    raw["operation"]["content"] = f"${{{{ {expression} }}}}"
    return stored.encode_template(raw)


def kind_of(goal):
    return goal.partition(".")[0]


@cache
def summary(request):
    raw = stored.as_written(request)
    questions = sum(each["type"] == "semantic" for each in raw.get("requiredEvidence", ()))
    goal, is_step = raw["goal"], raw["operation"]["kind"] == "python"
    return Summary(kind_of(goal), goal, questions, is_step)


def written(kind, name, questions):
    goal = f"{kind}.{name}"
    evidence = [{"type": "semantic", "question": each} for each in _ASKED[:questions]]
    if kind in (WITNESSED, GUARDED):
        evidence.append({"type": "file_exists", "path": goal})
    elif kind != CHECKED:
        evidence.append({"type": "result_equals", "path": "whole", "value": True})
    operation = {"kind": "file", "action": "write", "path": goal, "content": ""}
    return {"goal": goal, "operation": operation, "requiredEvidence": evidence}
