"""The world outside the engine: what really landed, and what the policy says today.

Whoever asks is told the truth, or that it cannot be told. A request is just a word.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from melra.core import commands as cmd
from melra.core.values import (
    Assessment,
    Baseline,
    Classification,
    Decision,
    Effect,
    Fault,
    Risk,
    Ruling,
)
from tests.core.rig import FAILS, HOLDS, TTL_MS, UNCLEAR

READ = b"read"
IDEMPOTENT = b"idempotent"
# Mutations, by what can settle doubt about them.
CHECKED = b"checked"  # a check that tells either way
WITNESSED = b"witnessed"  # evidence, which may have held beforehand
GUARDED = b"guarded"  # the same, and it needs approval
TEMPLATE = b"template"  # evidence too, and it has expressions
BLIND = b"blind"  # nothing

STANCES = USUAL, STRICT, DENYING, TARGET_MOVED = "usual", "strict", "denying", "target moved"

_QUESTIONS = {(): 10, ("good?",): 2, ("good?", "sure?"): 1}
_REFUSAL = Fault("http_status", "the reply was 409")


class Identity(NamedTuple):
    """Which effect an attempt is at, whatever task carries it."""

    node: str
    lane: int
    step: int
    iteration: int

    @classmethod
    def at(cls, state, place):
        node = state.nodes.get(place.node)
        return cls(place.node, place.lane, place.step, node.iteration if node else 1)

    def __str__(self):
        return f"{self.node}[{self.lane}.{self.step}]#{self.iteration}"


@dataclass(eq=False, slots=True)
class Attempt:
    task_id: str
    identity: Identity
    request: bytes
    sent: bool = False
    landed: bool = False
    over: bool = False
    flawed: bool = False  # it landed, but not as its evidence demands
    declined: bool = False  # it has a result, which says that it had no effect
    written_off: bool = False  # a person knows that it landed, and allows another

    @property
    def is_mutation(self):
        return self.request not in (READ, IDEMPOTENT)

    @property
    def is_void(self):
        return self.over and not self.landed

    @property
    def may_yet_land(self):
        return not self.over and not self.landed


class World:
    def __init__(self, choices):
        self.attempts = []
        self.stance = USUAL
        self._choices = choices
        self._held_at_first = {}
        self._questions = {}

    def open(self, task_id, identity, request):
        self.attempts.append(attempt := Attempt(task_id, identity, request))
        return attempt

    def attempts_of(self, task_id):
        return [each for each in self.attempts if each.task_id == task_id]

    def has_landed(self, identity):
        return any(each.landed and each.identity == identity for each in self.attempts)

    def assess(self, request):
        return _assessment(request, self.stance)

    def baseline(self, identity, position):
        held = None if self._choices.fault(0.05) else self._evidence_holds(identity)
        return Baseline(position, (held,), touches=(identity.node,))

    def questions(self, node_id):
        """The `semantic` evidence of a node's requests."""
        if node_id not in self._questions:
            self._questions[node_id] = self._choices.weighted(_QUESTIONS)
        return self._questions[node_id]

    def weigh(self, task_id):
        attempts = self.attempts_of(task_id)
        whole = any(each.landed and not each.flawed for each in attempts)
        evidence = UNCLEAR if self._choices.fault(0.12) else HOLDS if whole else FAILS
        refusal = _REFUSAL if attempts[-1].declined else None
        questions = self.questions(attempts[-1].identity.node)
        return cmd.ReportEvidence(task_id, (evidence,), None, refusal, questions, TTL_MS)

    def test(self, result):
        """A condition's predicate, an `until`, or a delegation's evidence."""
        if result is None or self._choices.fault(0.1):
            return UNCLEAR
        return FAILS if self._choices.chance(0.4) else HOLDS

    def finding(self, work):
        """Reasons as the real reconciler does, in the same order."""
        attempts = self.attempts_of(work.task_id)
        if not all(each.over for each in attempts):
            return cmd.Unknown("it may still be running")
        if self._choices.fault(0.25):
            return cmd.Unknown("it could not be examined")
        attempt = attempts[-1]
        if work.request == CHECKED:
            return cmd.Applied((HOLDS,), b"{}") if attempt.landed else cmd.NotApplied("its check")
        if work.request == BLIND:
            return cmd.Unknown("it has no evidence")
        if not attempt.sent:
            return cmd.NotApplied("it never began")
        if not self._evidence_holds(attempt.identity):
            return cmd.Unknown("its evidence does not hold", (FAILS,))
        if work.baseline.held != (False,):
            return cmd.Unknown("its evidence was not false before dispatch", (HOLDS,))
        return cmd.Applied((HOLDS,))

    def _evidence_holds(self, identity):
        if identity not in self._held_at_first:
            self._held_at_first[identity] = self._choices.chance(0.2)
        return self._held_at_first[identity] or self.has_landed(identity)


@cache
def _assessment(request, stance):
    effect = Effect.READ if request == READ else Effect.MUTATE
    asks = request == GUARDED or stance == STRICT
    ruling = Ruling.DENY if stance == DENYING else Ruling.CONFIRM if asks else Ruling.ALLOW
    operation = Classification("do", "target", effect, Risk.LOW, idempotent=request == IDEMPOTENT)
    grant = "grant" if request == WITNESSED and ruling is Ruling.ALLOW else None
    digest = ("e" if stance == TARGET_MOVED else "d") * 64
    return Assessment(operation, Decision(ruling, "because", stance, grant=grant), digest)
