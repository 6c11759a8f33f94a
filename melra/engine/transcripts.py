"""Keeping what attempts log, and telling each log record which run, node and attempt it is from.

It wraps the factory of records. A handler on the root logger would turn the host's `basicConfig`
into a no-op, and would miss the loggers that do not propagate.
"""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from melra.core.events import Speaker
from melra.core.machines.task import TaskStatus
from melra.effects.attempt import Attempt
from melra.effects.python.context import ATTEMPT
from melra.effects.transcript import Transcript
from melra.engine.outlet import OUTLET, Outlet, call_of
from melra.engine.secrets import Secrets
from melra.evidence.redaction import without_secrets
from melra.tracebacks import traceback_of

# A parked task's check is asked for as long as it stays so, and an unfinished run is never pruned.
_KEPT_CHARS_ASKED_AGAIN = 4000
_NOWHERE = {"melra_run_id": None, "melra_node_id": None, "melra_attempt": None}


def finish(outlet: Outlet, attempt: Attempt) -> None:
    """Before its outcome is committed, which takes the rest of its transcript along."""
    traceback, attempt.traceback = attempt.traceback, None
    with suppress(Exception):  # It stands between an effect and the record of that.
        _transcript_of(outlet, attempt).finish(traceback)


def keep_traceback_of_body(outlet: Outlet, error: BaseException) -> None:
    speaker = Speaker(outlet.state.the_run().history)
    Transcript(speaker, outlet.log, without_secrets).finish(traceback_of(error))


def _transcript_of(outlet: Outlet, attempt: Attempt) -> Transcript:
    """It reads nothing from the store, whose driver may be what is logging."""
    if attempt.transcript is None:
        state, task_id = attempt.state, attempt.task_id
        history = state.run.history if state.run else 0
        speaker = Speaker(history, task_id, *call_of(state, task_id), attempt.is_being_checked)
        transcript = Transcript(speaker, outlet.log, _concealing(attempt))
        if attempt.unrecorded:
            transcript.unrecorded = Secrets(state).for_values(attempt.unrecorded).own
        if attempt.is_being_checked and state.task(task_id).status is TaskStatus.RECOVERY_REQUIRED:
            transcript.kept_chars = _KEPT_CHARS_ASKED_AGAIN
        attempt.transcript = transcript
    return attempt.transcript


def _concealing(attempt: Attempt) -> Callable[[str], str]:
    """Secrets are never stored, and the process that reads this may not know them."""
    if not attempt.secrets:
        return without_secrets
    from melra.effects.masking import Mask

    mask = Mask(attempt.secrets)
    return lambda text: without_secrets(mask.apply(text))


def _make_record(
    make: Callable[..., logging.LogRecord], *args: Any, **kwargs: Any
) -> logging.LogRecord:
    record = make(*args, **kwargs)
    vars(record).update(_NOWHERE)
    attempt = ATTEMPT.get()
    # A task that a step has left behind, such as a shared pool's, has its context for good.
    if (outlet := OUTLET.get()) and not (attempt and attempt.is_over):
        with suppress(Exception):  # As in `logging` itself, a line must not fail its caller.
            _hear(outlet, attempt, record)
    return record


def _hear(outlet: Outlet, attempt: Attempt | None, record: logging.LogRecord) -> None:
    fields = vars(record)
    fields["melra_run_id"] = None if attempt and not attempt.state.run else outlet.stream.id
    # A forked child has its parent's context, and must not touch its store.
    if attempt is None or outlet.runtime.scheduler.pid != os.getpid():
        return
    transcript = _transcript_of(outlet, attempt)
    fields["melra_node_id"] = transcript.speaker.node_id
    fields["melra_attempt"] = transcript.speaker.attempt
    if record.name is None:  # It is being rebuilt, by `makeLogRecord`.
        return
    parts = [record.getMessage()]
    if record.exc_info and (error := record.exc_info[1]):
        parts += ["\n", *traceback_of(error)]
    transcript.log(record.levelname, record.name, parts)
    outlet.flush_soon()


logging.setLogRecordFactory(partial(_make_record, logging.getLogRecordFactory()))
