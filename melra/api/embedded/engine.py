"""`Engine`: the way in from Python."""

from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from functools import partial
from itertools import starmap
from types import TracebackType
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, TypeVar, overload

from melra import notices
from melra.api import following, messages, runs, tasks
from melra.api.embedded.arguments import checked_runs_at_once, moment_of, require_text
from melra.api.embedded.embedding import Embedding, Ending, StrPath, Work
from melra.api.enqueuing import enqueue
from melra.api.finding import RunFilter, find_runs
from melra.api.lookup import has_run, no_such_run, open_run, open_task
from melra.api.supervisor import Supervised
from melra.api.troubles import warn_of_unused_answers
from melra.api.views.events import event_view
from melra.core import commands as cmd
from melra.core.events import AnswerKept
from melra.core.launching import is_enqueued
from melra.core.machines.run import ENDED, RunStatus
from melra.effects.python.declaration import Duration, invalid, milliseconds
from melra.effects.python.findings import Applied, NotApplied
from melra.engine import provenance
from melra.engine.blocking import WaitingThread
from melra.engine.driver import BodyBug
from melra.engine.jobs import Job
from melra.engine.options import Options
from melra.errors import UsageError
from melra.evidence.redaction import scrub
from melra.pipeline import programs
from melra.pipeline.callables import Workflow
from melra.pipeline.drafts import drafted, drafted_for_each
from melra.pipeline.launching import Labels, WorkflowName, checked_labels
from melra.pipeline.records import is_a_bodys_call, plain_result
from melra.pipeline.run import Run, finished
from melra.pipeline.waits import holds_a_secret, reply_of
from melra.values import codec

if TYPE_CHECKING:
    from _typeshed import DataclassInstance
    from pydantic import BaseModel

    Model = BaseModel | DataclassInstance

R = TypeVar("R")
T = TypeVar("T")


class Handle(Generic[R]):
    """A run that goes on in the background, in this process or in a worker."""

    def __init__(self, engine: "Engine", run: Supervised | str) -> None:
        self.id: str = run if isinstance(run, str) else run.id
        self._engine, self._run = engine, None if isinstance(run, str) else run

    def wait(self, timeout: Duration | None = None, *, until_ended: bool = False) -> Run[R]:
        """Returns or raises as `Engine.run` does. After `timeout` it raises `TimedOut`.

        With `until_ended` it goes on waiting while the run waits for a person or a message.
        """
        engine, waiting = self._engine, self._waiting(timeout, until_ended)
        ended = engine._embedding.ended(self._run) if self._run else None
        return ended or finished(*engine._wait_for(waiting))

    def _waiting(self, timeout: Duration | None, until_ended: bool) -> Work[Ending]:
        seconds = None if timeout is None else milliseconds(timeout, "timeout") / 1000
        embedding = self._engine._embedding
        if self._run is None or until_ended:
            return partial(embedding.look_on, self.id, seconds, until_ended=until_ended)
        return partial(embedding.wait, self._run, seconds)


class Engine:
    """Runs workflows against one log. It is safe to share between threads.

    With no `home` it reads the environment as the command line does. With one it ignores
    `MELRA_POLICY` and `MELRA_DATABASE_URL`.
    """

    def __init__(
        self,
        home: StrPath | None = None,
        *,
        workspace: StrPath | None = None,
        policy: StrPath | None = None,
        database_url: str | None = None,
    ) -> None:
        self._embedding = Embedding(home, workspace, policy, database_url)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        at: TracebackType | None,
    ) -> None:
        self.close()

    def close(self) -> None:
        """Starts nothing new, lets running steps end, and leaves runs resumable."""
        if closing := self._embedding.closing():
            WaitingThread(self._embedding._runtime.scheduler).wait_for(closing)

    @overload
    def run(
        self,
        workflow: Workflow[..., Coroutine[Any, Any, R]],
        /,
        *args: Any,
        run_id: str | None = None,
        **kwargs: Any,
    ) -> Run[R]: ...
    @overload
    def run(
        self, workflow: Workflow[..., R], /, *args: Any, run_id: str | None = None, **kwargs: Any
    ) -> Run[R]: ...
    def run(
        self, workflow: Workflow[..., Any], /, *args: Any, run_id: str | None = None, **kwargs: Any
    ) -> Run[Any]:
        """Drives the workflow until it ends or waits for a person.

        A known `run_id` continues that run. Raises `RunFailed` or `RecoveryRequired`.
        """
        plan = self._embedding.planning(workflow, args, kwargs, run_id)
        return finished(*self._wait_for(partial(self._embedding.run, plan)))

    @overload
    def start(
        self,
        workflow: Workflow[..., Coroutine[Any, Any, R]],
        /,
        *args: Any,
        run_id: str | None = None,
        **kwargs: Any,
    ) -> Handle[R]: ...
    @overload
    def start(
        self, workflow: Workflow[..., R], /, *args: Any, run_id: str | None = None, **kwargs: Any
    ) -> Handle[R]: ...
    def start(
        self, workflow: Workflow[..., Any], /, *args: Any, run_id: str | None = None, **kwargs: Any
    ) -> Handle[Any]:
        """Returns once the run is durable, and continues it for as long as the engine is open."""
        plan = self._embedding.planning(workflow, args, kwargs, run_id)
        return Handle(self, self._wait_for(partial(self._embedding.start, plan)))

    @overload
    def enqueue(
        self,
        workflow: Workflow[..., Coroutine[Any, Any, R]],
        /,
        *args: Any,
        run_id: str | None = None,
        **kwargs: Any,
    ) -> Handle[R]: ...

    @overload
    def enqueue(
        self, workflow: Workflow[..., R], /, *args: Any, run_id: str | None = None, **kwargs: Any
    ) -> Handle[R]: ...

    @overload
    def enqueue(
        self, workflow: str | WorkflowName, /, *args: Any, run_id: str | None = None, **kwargs: Any
    ) -> Handle[Any]: ...

    def enqueue(
        self,
        workflow: Workflow[..., Any] | str | WorkflowName,
        /,
        *args: Any,
        run_id: str | None = None,
        **kwargs: Any,
    ) -> Handle[Any]:
        """Records the run for a worker, and returns once that is durable. Nothing executes here.

        `workflow` may be `"module:name"`, so that this process needs none of its code.
        """
        drafts = [drafted(workflow, args, kwargs, run_id, is_queued=True)]
        return Handle(self, *self._enqueue(drafts))

    @overload
    def enqueue_many(
        self,
        workflow: Workflow[..., Coroutine[Any, Any, R]],
        /,
        items: Iterable[Any],
        run_id: Callable[[Any], str] | None = None,
    ) -> list[Handle[R]]: ...

    @overload
    def enqueue_many(
        self,
        workflow: Workflow[..., R],
        /,
        items: Iterable[Any],
        run_id: Callable[[Any], str] | None = None,
    ) -> list[Handle[R]]: ...

    @overload
    def enqueue_many(
        self,
        workflow: str | WorkflowName,
        /,
        items: Iterable[Any],
        run_id: Callable[[Any], str] | None = None,
    ) -> list[Handle[Any]]: ...

    def enqueue_many(
        self,
        workflow: Workflow[..., Any] | str | WorkflowName,
        /,
        items: Iterable[Any],
        run_id: Callable[[Any], str] | None = None,
    ) -> list[Handle[Any]]:
        """One run for each item, in shared commits. `run_id` gives an item's id."""
        drafts = drafted_for_each(workflow, items, run_id)
        return [Handle(self, each) for each in self._enqueue(drafts)]

    def handle(self, run_id: str) -> Handle[Any]:
        """For waiting on any run. It drives nothing."""
        if not has_run(self._embedding.runtime, run_id):
            raise no_such_run(run_id)
        return Handle(self, run_id)

    def work(self, *, concurrency: int = 8) -> None:
        """Starts a worker inside this process, and returns once its lifespans are entered.

        It works until `close`.
        """
        self._wait_for(partial(self._embedding.work, checked_runs_at_once(concurrency)))

    def recover(self) -> list[Handle[Any]]:
        """Adopts, as `start` does, every unfinished run whose code is loaded, but for the queue."""
        adopted = self._wait_for(partial(self._embedding.adopt, self._recoverable()))
        return [Handle(self, run) for run in adopted]

    def plan(
        self,
        definition: "StrPath | Mapping[str, Any] | Model",
        inputs: Mapping[str, Any] | None = None,
        run_id: str | None = None,
        *,
        allow_needs: bool = False,
    ) -> Run[Any]:
        """Records a run of a definition. Nothing executes until `advance` or `resume`.

        With `allow_needs`, the `needs` of a file widen the policy for this run.
        """
        from melra.api.planning import plan_given

        runtime = self._embedding.runtime
        planned = plan_given(runtime, definition, inputs, run_id, allow_needs=allow_needs)
        return self._embedding.view(planned)

    def advance(self, run_id: str) -> Run[Any]:
        """Drives one wave; of a Python workflow, one call."""
        return self._act(runs.advance.job, run_id)

    def resume(self, run_id: str) -> Run[Any]:
        """Lifts a pause, settles what was interrupted, and drives. See the run's `status`."""
        return self._act(runs.resume.job, run_id)

    def retry(self, run_id: str) -> Run[Any]:
        """Lets a failed run go on. A failure that the body caught is not repeated."""
        return self._act(runs.retry.job, run_id)

    def fork(
        self,
        run_id: str,
        at: str,
        *,
        new_id: str | None = None,
        repeat: Iterable[str] = (),
        allow_needs: bool = False,
    ) -> Run[Any]:
        """Plans a new run with every result that an ended one had before the node `at`.

        From there reads run again, and no change that took effect does, unless it is in `repeat`.
        If its source was allowed `needs`, it takes `allow_needs` too.
        """
        from melra.api.forking import fork
        from melra.engine.needs import leave_from_python

        runtime, leave = self._embedding.runtime, partial(leave_from_python, allow_needs)
        return self._embedding.view(fork(runtime, run_id, at, new_id, repeat, leave))

    def cancel(self, run_id: str, *, compensate: bool = False) -> Run[Any]:
        """Stops new work and settles what is running. With `compensate` it also undoes."""
        return self._act(partial(runs.cancel.job, compensate=compensate), run_id)

    def pause(self, run_id: str) -> Run[Any]:
        """Starts nothing new in the run, from any process, until `resume`."""
        return self._halt(run_id, RunStatus.PAUSED)

    def suspend(self, run_id: str) -> Run[Any]:
        """As `pause`, under a status of its own."""
        return self._halt(run_id, RunStatus.SUSPENDED)

    def get(self, run_id: str) -> Run[Any]:
        return self._embedding.view(open_run(self._embedding.runtime, run_id))

    def runs(
        self,
        status: str | None = None,
        *,
        name: str | None = None,
        labels: Labels | None = None,
        since: datetime | timedelta | None = None,
        limit: int | None = None,
    ) -> list[Run[Any]]:
        """Newest first: those of that workflow, with all of those labels, created since then.

        One that is damaged is left out; `melra log verify` names it.
        """
        if status is not None and status not in set(RunStatus):
            raise invalid(f"{status!r} is not a status; use one of: {', '.join(RunStatus)}")
        if limit is not None and (type(limit) is not int or limit < 1):
            raise invalid(f"limit must be a whole number from 1, not {limit!r:.80}")
        require_text(name=name)
        journal = self._embedding.runtime.journal
        moment = None if since is None else moment_of(since, journal.now())
        wanted = RunFilter(status and str(status), name, checked_labels(labels or {}), moment)
        return [*map(self._embedding.view, find_runs(journal, wanted, limit))]

    def events(self, run_id: str) -> list[dict[str, Any]]:
        """Redacted, as `melra workflow events` prints them."""
        stream = open_run(runtime := self._embedding.runtime, run_id)
        with runtime.journal.read() as reader:
            return [event_view(stream.state, record) for record in stream.records(reader)]

    def approve(self, task_id: str, *, by: str | None = None, reason: str | None = None) -> None:
        require_text(reason=reason)
        runtime = self._embedding.runtime
        stream = open_task(runtime, task_id, self._embedding.stream)
        tasks.approve(runtime, stream, task_id, self._who(by), reason)

    def reject(self, task_id: str, *, by: str | None = None, reason: str | None = None) -> None:
        """The body gets `Rejected` from that call."""
        require_text(reason=reason)
        runtime = self._embedding.runtime
        stream = open_task(runtime, task_id, self._embedding.stream)
        tasks.reject(runtime, stream, task_id, self._who(by), reason)

    def answer(
        self,
        run_id: str,
        name: str,
        value: Any,
        *,
        by: str | None = None,
        reason: str | None = None,
    ) -> None:
        """An early answer is kept, an equal repeat does nothing, and another is a `Conflict`."""
        require_text(name=name, reason=reason)
        runtime, what = self._embedding.runtime, f"the answer to {name}"
        stream, reply = open_run(runtime, run_id, self._embedding.stream), reply_of(value, what)
        if holds_a_secret(reply) and not stream.state.the_run().is_program:
            raise invalid(f"{what} holds a secret, which a definition's expressions could show")
        answer = cmd.Answer(name, reply, self._who(by), reason and scrub(reason))
        records = runtime.committer.append(stream, answer)
        if records and isinstance(records[0].event, AnswerKept):
            with runtime.journal.lock:
                warn_of_unused_answers(stream.state)

    def send(
        self,
        run_id: str,
        topic: str,
        value: Any = None,
        key: str | None = None,
        *,
        by: str | None = None,
    ) -> None:
        """Returns once it is in the run's inbox. A `key` that was sent before does nothing."""
        message = messages.delivery(topic, value, key, self._who(by))
        self._record(messages.send(self._embedding.runtime, run_id, message))

    def follow(self, run_id: str, after: int = 0) -> Iterator[following.Update]:
        """What the run emits, from the update after that offset until the run ends."""
        following.check_following(runtime := self._embedding.runtime, run_id, after)

        def updates(after: int) -> Iterator[following.Update]:
            while page := self._wait_for(partial(following.next_page, runtime, run_id, after)):
                yield from starmap(following.as_update, page)
                after = page[-1][0]

        return updates(after)

    def resolve(
        self,
        task_id: str,
        outcome: Applied[Any] | NotApplied,
        *,
        by: str | None = None,
        reason: str | None = None,
    ) -> None:
        """Settles doubt on your word."""
        if not isinstance(outcome, Applied | NotApplied):
            raise invalid("the outcome must be melra.Applied(value) or melra.NotApplied()")
        require_text(reason=reason)
        runtime, what = self._embedding.runtime, f"the result for task {task_id}"
        stream, resolution, result = open_task(runtime, task_id), cmd.Resolution.APPLIED, None
        if isinstance(outcome, NotApplied):
            resolution = cmd.Resolution.NOT_APPLIED
        elif (task := stream.state.task(task_id)).is_step:
            result = {"value": codec.encode(outcome.value, codec.ANY_CLASS, what)}
            if not is_a_bodys_call(stream.state.request_of(task)):
                result = plain_result(result)
        elif outcome.value is not None:
            from melra.spec.source import as_json

            result = tasks.as_result(stream, task_id, as_json(outcome.value, what))
        tasks.resolve(runtime, stream, task_id, resolution, self._who(by), reason, result)

    def _wait_for(self, work: Work[T]) -> T:
        try:
            return self._embedding.runtime.wait_for(partial(self._embedding.call, work), Options())
        except BodyBug as bug:
            error = bug.error
        # Raised outside the handler, so that it reaches the caller just as it was.
        raise error

    def _enqueue(self, drafts: list[programs.Draft]) -> list[str]:
        return self._record(enqueue(self._embedding.runtime, drafts))

    def _record(self, job: Job[T]) -> T:
        done = self._embedding.record_here(job)
        return self._wait_for(lambda options: job) if done is None else done

    def _act(self, action: Callable[..., Job[Any]], run_id: str) -> Run[Any]:
        return self._wait_for(partial(self._embedding.act, action, run_id))

    def _halt(
        self, run_id: str, status: Literal[RunStatus.PAUSED, RunStatus.SUSPENDED]
    ) -> Run[Any]:
        stream = open_run(runtime := self._embedding.runtime, run_id)
        runs.halt(runtime, stream, status, self._embedding.operator)
        return self._embedding.view(stream)

    def _recoverable(self) -> list[str]:
        unfinished = (status for status in RunStatus if status not in ENDED)
        found, advice = [], set[str]()
        for run in (run for status in unfinished for run in self.runs(status)):
            try:
                if self._is_adoptable(run):
                    found.append(run.id)
            except provenance.OtherCode as other:
                # After a move, this is all that would tell anybody why nothing goes on.
                if other.advice not in advice:
                    notices.warn(f"left alone: {other.message}", run_id=run.id)
                advice.add(other.advice)
            except UsageError:
                continue
        return found

    def _is_adoptable(self, run: Run[Any]) -> bool:
        """Raises if its code is not loaded."""
        state, runtime = run._state, self._embedding.runtime
        if is_enqueued(state) or runtime.settings.mode.is_laxer_than(state.the_origin().mode):
            return False
        if state.the_run().is_program:
            programs.workflow_of(runtime, state)
            return True
        provenance.refuse_other_code(runtime, state)
        # A definition that was only planned, or is being stepped through, is left to its owner.
        return state.the_run().unattended

    def _who(self, by: str | None) -> str:
        if by is not None and not (isinstance(by, str) and by and by.isprintable()):
            raise UsageError("option_invalid", "by= must be a name, as printable text")
        return by or self._embedding.operator
