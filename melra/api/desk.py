"""An operator's decisions, each bound to what was shown. Nothing executes, and no code is loaded.

Each is recorded by the function that its command uses. Whatever has to run afterwards is left to
a worker, or to whoever drives the run.
"""

from functools import partial
from typing import Annotated

from msgspec import Meta, Struct

from melra.api import forking, messages, runs, tasks
from melra.api.approval_queue import MAX_REASON_CHARS
from melra.api.drivers import driver_view
from melra.api.lookup import open_run, open_task
from melra.api.offers import Kind, Offer, grounds
from melra.api.output.transcripts import attempts_view
from melra.api.views import decisions as views
from melra.api.views.forks import fork_view
from melra.core import commands as cmd
from melra.core.machines.run import RunStatus
from melra.core.state import State
from melra.engine.needs import NotAllowed, needs_of
from melra.engine.options import Options
from melra.engine.runtime import Runtime
from melra.errors import Conflict
from melra.log.stream import Stream
from melra.policy.needs import Needs
from melra.shown import Json, present

Reason = Annotated[str, Meta(max_length=MAX_REASON_CHARS)]


class Decision(Struct, forbid_unknown_fields=True, kw_only=True, rename="camel", tag_field="kind"):
    version: str
    run: str | None = None
    node: str | None = None
    task: str | None = None


class Resolve(Decision, tag=Kind.RESOLVE.value):
    resolution: cmd.Resolution
    result: str | None = None  # JSON, as it was typed
    reason: Reason = ""


class Judge(Decision, tag=Kind.JUDGE.value):
    judgement: str
    verdict: cmd.Verdict
    reason: Reason = ""


class Answer(Decision, tag=Kind.ANSWER.value):
    answer: str


class Send(Decision, tag=Kind.SEND.value):
    topic: str
    value: str | None = None
    is_json: bool = False
    key: str | None = None


class Retry(Decision, tag=Kind.RETRY.value):
    repeat: tuple[str, ...] = ()


class Fork(Decision, tag=Kind.FORK.value):
    new_id: str | None = None
    repeat: tuple[str, ...] = ()
    allows_needs: bool = False


class Pause(Decision, tag=Kind.PAUSE.value):
    pass


class Resume(Decision, tag=Kind.RESUME.value):
    pass


class Cancel(Decision, tag=Kind.CANCEL.value):
    compensate: bool = False


AnyDecision = Resolve | Judge | Answer | Send | Retry | Fork | Pause | Resume | Cancel


class Desk:
    """Approvals are the `ApprovalQueue`'s."""

    def __init__(self, runtime: Runtime, operator: str) -> None:
        self._runtime, self._operator = runtime, operator

    def show(self, kind: Kind, run: str | None, node: str | None, task: str | None) -> Json:
        state, offer = self._open(run, task).state, Offer(kind, node, task)
        version = self._version(state, offer)
        view = views.sheet(state, offer)
        if task:
            view["attempts"] = attempts_view(self._runtime.journal, state, task, reveal=True)
        if kind is Kind.FORK:
            shares = fork_view(state, forking.rehearse(self._runtime, state.id, node or ""))
            view |= {name: views.some(nodes) for name, nodes in shares.items()}
            view |= present(needs=(needs := needs_of(state)) and list(needs.in_words()))
        else:
            view |= present(driver=driver_view(self._runtime.journal, state, if_needed=False))
        return view | {"version": version}

    def decide(self, given: AnyDecision) -> Json:
        """Gives the run or the task to follow."""
        stream = self._open(given.run, given.task)
        offer = Offer(Kind(str(given.__struct_config__.tag)), given.node, given.task)

        def check(state: State) -> None:
            if self._version(state, offer) != given.version:
                message = "this has changed since it was shown, so nothing was recorded"
                raise Conflict("decision_outdated", f"{message}. Look at it again")

        check(stream.state)  # Once more inside the transaction, where nothing can come between.
        if isinstance(given, Fork):
            return {"run": self._fork(stream, given, check).id}
        said = self._record(stream, given, check) or {}
        return said | ({"task": given.task} if given.task else {"run": stream.id})

    def _record(self, stream: Stream, given: AnyDecision, check: runs.Check) -> Json | None:
        runtime, by, task_id = self._runtime, self._operator, given.task or ""
        match given:
            case Resolve(resolution=resolution, result=typed):
                result = typed and tasks.typed_result(stream, task_id, typed, "the result")
                reason = given.reason.strip() or None
                unusable = stream.state.unusable_node
                mends = result and unusable and task_id in unusable.task_ids
                then = [cmd.Resume(by, only_after_bug=True)] if mends else []
                tasks.resolve(
                    runtime, stream, task_id, resolution, by, reason, result or None, check, then
                )
            case Judge(judgement=judgement, verdict=verdict):
                judging = cmd.Judge(task_id, judgement, verdict, by, given.reason.strip() or None)
                tasks.judge(runtime, stream, judging, check)
            case Answer(answer=answer):
                replies = runs.Replies(by, answers=[(given.node or "", answer)]).commands(runtime)
                # A run that was suspended by the last answer is to try this one.
                unusable = stream.state.unusable_node
                if unusable and unusable.id == given.node:
                    replies.append(cmd.Resume(by, only_after_bug=True))
                runs.record(runtime, stream, replies, check)
            case Send(value=text):
                read = partial(messages.typed, is_json=given.is_json, remedy="Or send it as text")
                value = None if text is None else read(text)
                message = messages.delivery(given.topic, value, given.key, by)
                send = partial(messages.send, runtime, stream.id, message, check)
                return {"isRepeat": not runtime.wait_for(lambda _: send(), Options())}
            case Retry(repeat=repeat):
                runs.record(runtime, stream, [runs.retrying(stream, by, repeat)], check)
            case Pause():
                runs.halt(runtime, stream, RunStatus.PAUSED, by, check)
            case Resume():
                runs.record(runtime, stream, [cmd.Resume(by)], check)
            case Cancel(compensate=compensate):
                runs.record(runtime, stream, [cmd.Cancel(by, compensate)], check)
        return None

    def _fork(self, source: Stream, given: Fork, check: runs.Check) -> Stream:
        def leave(subject: str, needs: Needs) -> None:
            if not given.allows_needs:
                raise NotAllowed(subject, needs, "the box that lists those needs")

        at = given.node or ""
        return forking.fork(self._runtime, source.id, at, given.new_id, given.repeat, leave, check)

    def _open(self, run: str | None, task: str | None) -> Stream:
        return open_task(self._runtime, task) if task else open_run(self._runtime, run or "")

    def _version(self, state: State, offer: Offer) -> str:
        if offer.kind is Kind.APPROVE or (basis := grounds(state, offer)) is None:
            message = f"there is nothing to {offer.kind} here any more, so nothing was recorded"
            raise Conflict("decision_closed", message)
        return self._runtime.journal.keys.label("shown", state.id, offer, basis).hex()
