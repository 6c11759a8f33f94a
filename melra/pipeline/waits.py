"""Visits that wait: for a person's answer, or for a time."""

from collections.abc import Sequence
from typing import Any

from msgspec import json

from melra.core import commands as cmd
from melra.core import plan
from melra.core.machines.node import NodeStatus
from melra.core.state import Node, State
from melra.core.values import Reply
from melra.errors import TimedOut, Unusable, UsageError
from melra.pipeline.records import recorded_value, with_defaults
from melra.pipeline.scope import Scope
from melra.pipeline.values import codec, outside
from melra.pipeline.values.classes import Classes
from melra.pipeline.visit import Move, Visit
from melra.spec.written import read_keeping_digits


def reply_of(value: Any, what: str) -> Reply:
    tree = codec.encode(value, codec.ANY_CLASS, what)
    return Reply(tree) if isinstance(tree, str) else Reply(json.encode(tree).decode(), True)


class WaitVisit(Visit):
    def __init__(self, scope: Scope, its_plan: plan.Question | plan.Sleep) -> None:
        super().__init__(scope, its_plan.id)
        self._plan = its_plan

    def difference(self, recorded: plan.NodePlan) -> str | None:
        if recorded == self._plan:
            return None
        if not isinstance(recorded, type(self._plan)):
            return "something else under that name"
        if isinstance(recorded, plan.Question) and isinstance(self._plan, plan.Question):
            if recorded.prompt != self._plan.prompt:
                return f"a different prompt, {recorded.prompt!r:.200}"
            if recorded.timeout_ms == self._plan.timeout_ms:
                return f"different choices, {list(choices_of(recorded))!r:.200}"
            return "a different timeout"
        return "a different duration"

    def work(self) -> Move | None:
        with self.owner.state() as state:
            self.stop_if_asked(state)
            node = state.nodes.get(self.id)
            status, wake_at = (node.status, node.wake_at) if node else (None, None)
        if status is None:
            self.owner.commit(cmd.AddNodes((self._plan,)), cmd.BeginNode(self.id))
        elif status is NodeStatus.READY:
            self.owner.commit(cmd.BeginNode(self.id))
        elif wake_at is not None and wake_at <= self.owner.runtime.journal.now():
            self.owner.commit(cmd.Elapse(self.id))
        elif status is NodeStatus.RUNNING and wake_at is not None:
            if not self.replay.options.sleeps(needs_a_person=bool(self.replay.waits)):
                raise self.wait()
            return self.nap_until(wake_at)
        else:
            raise self.wait()
        return None

    def value(self, state: State, node: Node) -> Any:
        return None

    def failure(self, state: State, node: Node) -> Exception:
        return TimedOut(f"{self.id}: nobody answered in time")


class QuestionVisit(WaitVisit):
    def __init__(
        self,
        scope: Scope,
        node_id: str,
        prompt: str,
        choices: Sequence[Any],
        timeout_ms: int | None,
        annotation: Any,
    ) -> None:
        replies = [reply_of(each, f"a choice of {node_id}") for each in choices]
        if any(holds_a_secret(reply) for reply in replies):
            message = f"the choices of {node_id} are shown to people; offer names for its secrets"
            raise UsageError("option_invalid", message)
        self._choices = dict(zip(replies, choices, strict=True))
        self._annotation = annotation
        texts = tuple(reply.text for reply in replies)
        as_json = tuple(index for index, reply in enumerate(replies) if reply.is_json)
        limit = 2 * codec.MAX_VALUE_BYTES
        question = plan.Question(node_id, (), prompt, limit, texts, timeout_ms, as_json)
        super().__init__(scope, question)

    def value(self, state: State, node: Node) -> Any:
        assert node.answer is not None
        answer, what = node.answer, f"the answer to {self.id}"
        if (kept := with_defaults(state, node)) is not node:
            return codec.decode(recorded_value(state, kept), Classes(self._annotation), what)
        if self._choices:
            # From the command line every choice comes as text.
            answer = answer if answer in self._choices else Reply(answer.text, not answer.is_json)
            if self._annotation is Any:
                return self._choices[answer]
        try:
            if not answer.is_json:
                return outside.from_text(answer.text, self._annotation, what)
            tree = read_keeping_digits(answer.text)
            if type(tree) is int and self._annotation is float:
                return tree  # as in any annotated code, an int is a float already
            return outside.from_tree(tree, self._annotation, what)
        except UsageError as error:
            message = f"{error.message}. Answer it again, or mend its `returns`"
            raise Unusable("answer_unusable", message, self.id) from None


def holds_a_secret(reply: Reply) -> bool:
    return reply.is_json and codec.masked(tree := json.decode(reply.text)) != tree


def choices_of(question: plan.Question) -> tuple[Any, ...]:
    """For showing."""
    return tuple(
        codec.decode(json.decode(text), None, "a choice")
        if index in question.json_choices
        else text
        for index, text in enumerate(question.choices)
    )
