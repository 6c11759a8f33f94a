"""Looking at the world: to verify a result, to settle doubt, or to test a node's predicates."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from msgspec import json

from melra.core import commands as cmd
from melra.core.due import Check, Reconcile, examination
from melra.disk import store_error
from melra.effects.adapter import NoResult
from melra.engine import lazy, steps
from melra.engine.checker import EvidenceChecker
from melra.engine.jobs import (
    Job,
    despite_shortage,
)
from melra.engine.outcomes import Report, commit_outcome, is_doubt, observed, report_of
from melra.engine.owner import Owner
from melra.engine.prepared import PreparedRequest
from melra.engine.reconciler import reconcile
from melra.engine.verifying import objection_to, verify_result
from melra.errors import Refused

T = TypeVar("T")


def examine(owner: Owner, task_id: str, prepared: PreparedRequest) -> Job[None]:
    """Reconciles and verifies a task for as long as the core finds that due."""
    has_waited = False
    while True:
        with owner.locked as state:
            if task_id not in state.to_examine:
                return
            work = examination(state, state.tasks[task_id])
        if isinstance(work, Reconcile) and prepared.adapter.spawns and not has_waited:
            has_waited = True
            yield from _collect(owner, prepared, work)
        elif isinstance(work, Reconcile):
            if steps.has_async_check(prepared):
                yield from steps.reserve_loop(owner)
            finding = yield from _look(
                owner, work.node_id, partial(reconcile, owner, prepared, work)
            )
            yield owner.commit(cmd.ReportFinding(task_id, finding, prepared.can_be_asked_again))
        else:
            result = None if work.result is None else json.decode(work.result)
            verifying = partial(verify_result, prepared, task_id, result, work.baseline)
            yield owner.commit((yield from _look(owner, work.node_id, verifying)))


def _collect(owner: Owner, prepared: PreparedRequest, work: Reconcile) -> Job[None]:
    """Records the outcome of an attempt that has outlived its engine, once there is one."""
    attempt = owner.traces.follow(work.task_id)
    attempt.stop_when(partial(owner.reason_to_stop, work.node_id, is_change=True))
    with owner.locked as state:
        attempt.number = state.tasks[work.task_id].attempts

    def collect() -> Report | None:
        operation, workspace = prepared.request.operation, prepared.workspace
        try:
            result = prepared.adapter.collect(operation, workspace, attempt)
        except NoResult as ended:
            return report_of(attempt, ended)
        except OSError as error:
            raise store_error(error, owner.runtime.settings.home) from error
        return (
            None if result is None else report_of(attempt, objection_to(prepared, result) or result)
        )

    if report := (yield from despite_shortage(collect, blocks=True)):
        yield from commit_outcome(owner, report)
        attempt.drop_outcome()
        if not is_doubt(report):
            owner.traces.forget(work.task_id)


def check(owner: Owner, work: Check) -> Job[None]:
    """Tests a node's own predicates."""
    policy = owner.widen(owner.runtime.policies.current())
    checker = EvidenceChecker.of(owner.runtime, owner.workspace, policy=policy)
    result = None if work.result is None else json.decode(work.result)
    predicates = lazy.decode_predicates(work.predicates)
    if missing := next(filter(None, map(lazy.missing_verifier, predicates)), None):
        raise Refused(missing.code, missing.message)
    commands = (each for each in predicates if isinstance(each, lazy.CommandSucceeds))
    if denial := next(filter(None, map(checker.denial_at_a_node, commands)), None):
        raise Refused(*denial)
    evidence = yield from _look(
        owner, work.node_id, lambda: tuple(checker.verify(each, result) for each in predicates)
    )
    yield owner.commit(cmd.ReportCheck(work.node_id, evidence))


def _look(owner: Owner, node_id: str | None, look: Callable[[], T]) -> Job[T]:
    looking = partial(owner.options.context.copy().run, observed, owner, node_id, look)
    return despite_shortage(looking, blocks=True)
