"""The adapter that carries out a definition's requests, in the simulated world."""

from crash_tests.simulation import calls
from crash_tests.simulation.policies import target_under
from crash_tests.simulation.requests import CHECKED, IDEMPOTENT, READ, kind_of
from crash_tests.simulation.threads import pause
from melra.core import commands as cmd
from melra.core.values import Cause, Classification, Effect, Evidence, Fault, Risk, Strength
from melra.effects import adapter
from melra.effects.adapter import Classified, NoResult, Survey, UnstorableResult

_REFUSAL = Fault("http_status", "the reply was 409")
_FAULTS = tuple(Fault("broken", "it broke", each) for each in (Cause.ERROR, Cause.BUDGET))


class Adapter(adapter.Adapter):
    def __init__(self, process):
        super().__init__(long_lived=True)
        self._process = process
        self._world, self._choices = process.host.world, process.host.choices
        self._survey = None

    def for_one_operation(self):
        return Adapter(self._process)

    def classify(self, operation, workspace):
        kind = kind_of(operation.path)
        classification = Classification(
            kind,
            target_under(self._world.stance),
            Effect.READ if kind == READ else Effect.MUTATE,
            Risk.LOW,
            checks_end_state=kind == CHECKED,
            idempotent=kind == IDEMPOTENT,
        )
        return Classified(classification)

    def survey(self, operation, workspace, tenant):
        self._process.need_descriptor()
        self._survey = len(self._world.surveyed)
        self._world.surveyed.append(None)
        return Survey({"survey": self._survey})

    def perform(self, operation, workspace, attempt):
        self._process.need_descriptor()
        if attempt.is_change:
            self._world.surveyed[self._survey] = attempt.task_id
            attempt.begin()
            pause()
        try:
            landed = calls.call(attempt.keys.own, attempt.reason_to_stop)
        except (calls.Declined, calls.NoReply) as error:
            no_effect, stop = isinstance(error, calls.Declined), attempt.reason_to_stop()
            if no_effect and not stop and self._choices.chance(0.4):
                return {"declined": True, "whole": False}  # as an HTTP 4xx does
            raise NoResult(stop or self._choices.pick(_FAULTS), no_effect=no_effect) from None
        if landed.is_mutation and self._choices.fault(0.1):
            raise UnstorableResult
        return {"whole": not landed.flawed}

    def objection(self, operation, result):
        return NoResult(_REFUSAL, no_effect=True) if "declined" in result else None

    def own_evidence(self, operation, workspace, notes, result, declared):
        if not notes:
            return []
        self._process.need_descriptor()
        if self._choices.fault(0.08):
            raise OSError("it cannot be seen")
        is_whole = self._world.is_whole(self._world.surveyed[notes["survey"]])
        return [Evidence("end_state", is_whole, "it was looked at", Strength.STATE)]

    def reconcile(self, operation, workspace, notes, attempt):
        self._process.need_descriptor()
        if kind_of(operation.path) != CHECKED:
            return None
        landed = self._world.check(self._world.attempts_of(attempt.task_id))
        if landed is None:
            return cmd.Unknown("it could not be examined")
        return cmd.Applied((), b'{"whole":true}') if landed else cmd.NotApplied("its check")
