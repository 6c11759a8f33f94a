"""What each run of a family is to do. A *role* is a place in the tree, as `r.0.1`."""

from typing import NamedTuple

from crash_tests.simulation import limits, steps
from crash_tests.simulation.requests import IDEMPOTENT, READ

HEAD = "r"
TOPICS = ("a", "b")
KEYS = (None, None, "k1", "k2")
STEP, LOOK, SPAWN, JOIN, SEND = "step", "look", "spawn", "join", "send"
RECEIVE, RACE, EMIT, SLEEP, ASK = "receive", "race", "emit", "sleep", "ask"
_WEIGHTS = {STEP: 4, LOOK: 1, SPAWN: 4, JOIN: 5, SEND: 3, RECEIVE: 3, RACE: 2, EMIT: 1.5}
_WEIGHTS |= {SLEEP: 0.5, ASK: 0.5}
_MAX_ROLES, _MAX_DEPTH, _MAX_LINES, _MAX_ROUNDS = 5, 2, 6, 3
_WAIT_SECONDS = (0.05, 0.5, 2)


class Line(NamedTuple):
    kind: str
    label: str  # which no other line of the family has
    subject: object  # a step, a role, topics or a time
    options: dict
    caught: bool  # the body goes on if it fails
    patience: float | None  # after which an async body cancels it


class Script(NamedTuple):
    is_async: bool
    is_limited: bool  # only one such run is under way at a time
    rounds: list  # one for each history; each has stages, and each of those has lines
    fails: bool  # in the end


class Cast:
    edit = None

    def __init__(self, choices):
        self.scripts, self.questions = {}, []
        self._choices, self._weights = choices, choices.skewed(_WEIGHTS)
        self._weights[SPAWN] = max(self._weights[SPAWN], 1)
        self.mix = choices.pick(limits.MIXES) if choices.chance(0.2) else ""
        self.limits_runs = choices.chance(0.15)
        self._write(HEAD)

    def _write(self, role):
        choices, rounds = self._choices, []
        is_limited = self.limits_runs and choices.chance(0.6)
        script = Script(choices.chance(0.5), is_limited, rounds, choices.chance(0.12))
        self.scripts[role] = script
        while not rounds or (len(rounds) < _MAX_ROUNDS and choices.chance(0.25)):
            rounds.append(self._round(role, len(rounds), script.is_async))

    def _round(self, role, number, is_async):
        choices, stages, spawned = self._choices, [], []
        for index in range(_MAX_LINES):
            choices.next_frame("node")
            if index and not choices.chance(0.85 if role == HEAD else 0.55):
                break
            joins_the_stage = stages and choices.chance(0.4)
            if not joins_the_stage:
                spawned = [each.subject for its in stages for each in its if each.kind == SPAWN]
                stages.append([])
            stages[-1].append(self._line(role, f"{role}/{number}/{index}", spawned, is_async))
        return stages

    def _line(self, role, label, spawned, is_async):
        choices, options = self._choices, {}
        kind = choices.weighted(self._weights)
        has_room = len(self.scripts) < _MAX_ROLES and role.count(".") < _MAX_DEPTH
        if kind == RACE and not is_async:
            kind = RECEIVE
        if kind == JOIN and not spawned:
            kind = SPAWN
        if kind == SPAWN and not has_room:
            kind = JOIN if spawned else STEP
        caught, subject = choices.chance(0.35), None
        patience = choices.pick(_WAIT_SECONDS) if choices.chance(0.2) else None
        if kind == STEP:
            subject = self._step(is_async)
        elif kind == SPAWN:
            options = {
                "detached": choices.chance(0.2),
                "delay": choices.weighted({None: 8, 0.5: 1}),
                "timeout": choices.weighted({None: 15, 0.3: 1}),
            }
            self._write(subject := f"{role}.{len(self.scripts)}")
        elif kind == JOIN:
            subject = choices.pick(spawned)
        elif kind == SEND:
            subject, caught = choices.pick((HEAD, *spawned, *spawned)), not choices.chance(0.2)
            options = {"topic": choices.pick(TOPICS), "key": choices.pick(KEYS)}
        elif kind == RECEIVE:
            subject = choices.pick((TOPICS, TOPICS[:1], TOPICS[1:]))
            options = {"timeout": choices.pick((None, None, *_WAIT_SECONDS))}
            patience = choices.pick((None, None, None, 0.001, 0.01, *_WAIT_SECONDS))
        elif kind == SLEEP:
            subject = choices.pick(_WAIT_SECONDS)
        elif kind == ASK:
            self.questions.append(subject := "q" + label.replace("/", "_").replace(".", "_"))
        return Line(kind, label, subject, options, caught, patience)

    def _step(self, is_async):
        choices = self._choices
        kind, undo = choices.weighted(steps.KINDS), None
        if kind not in (READ, IDEMPOTENT) and choices.chance(0.3):
            undo = choices.weighted(steps.KINDS)
        return steps.step(
            kind,
            is_async=is_async,
            has_timeout=choices.chance(0.1),
            undo=undo,
            mix=self.mix if choices.chance(0.8) else "",
            is_retried=choices.chance(0.15),
        )
