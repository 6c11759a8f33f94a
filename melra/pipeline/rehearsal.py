"""Replaying a run against the code that is loaded, with nothing executed and nothing written."""

from typing import NamedTuple

from melra.core.commands import Command
from melra.core.defaults import is_for_defaults
from melra.core.machines.node import FINISHED
from melra.effects.python.context import enter_run
from melra.effects.python.declaration import Declared
from melra.engine.jobs import Commit, Job
from melra.engine.options import Options
from melra.engine.owner import Owner
from melra.engine.runtime import Runtime
from melra.errors import Diverged
from melra.log.stream import Stream
from melra.pipeline.replay import Replay
from melra.pipeline.runner import run_body
from melra.pipeline.scope import Unwind


class Rehearsed(NamedTuple):
    error: BaseException | None = None  # that would suspend the run
    unreached: str | None = None  # a recorded call that lies beyond one which has yet to be made


class _Onlooker(Owner):
    def commit(self, *commands: Command, synced: bool = False) -> Commit:
        raise AssertionError("a rehearsal writes nothing")


def rehearse(
    runtime: Runtime, stream: Stream, workflow: Declared, options: Options
) -> Job[Rehearsed]:
    owner = _Onlooker(runtime, stream.state, stream, None, options)  # type: ignore[arg-type]
    owner.options.context.run(enter_run, owner.origin.trace_id)
    replay = Replay(owner)
    replay.is_dry = True
    _, raised = yield from run_body(replay, workflow)
    yield from owner.join()
    error = replay.error or _bug_in(replay, raised) or _overtaken(replay)
    if replay.async_body:
        yield from replay.async_body.close()
    if isinstance(error, KeyboardInterrupt):
        raise error
    if error or not replay.is_cut_short:
        return Rehearsed(error)
    unmet = (node for node in replay.recorded.values() if node.id not in replay.met)
    ended = (n.id for n in unmet if n.status in FINISHED and not is_for_defaults(n))
    return Rehearsed(None, next(ended, None))


def _bug_in(replay: Replay, raised: BaseException | None) -> BaseException | None:
    """A recorded failure that the body lets go is none."""
    is_bug = raised and not isinstance(raised, Unwind) and replay.culprits(raised) is None
    return raised if is_bug else None


def _overtaken(replay: Replay) -> Diverged | None:
    missing = sorted(replay.overtaken.keys() - replay.come_to())
    return replay.overtaken[missing[0]] if missing else None
