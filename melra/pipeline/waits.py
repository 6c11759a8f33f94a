"""Calls that wait: for a person's answer, or for a time."""

from collections.abc import Sequence
from typing import Any

from msgspec import json
from msgspec.structs import replace

from melra.core import plan
from melra.core.defaults import with_defaults
from melra.core.due import Begin
from melra.core.state import Node, State
from melra.core.values import Reply
from melra.errors import TimedOut, Unusable, UsageError
from melra.pipeline.calls import Call
from melra.pipeline.records import recorded_value
from melra.pipeline.scope import Scope
from melra.values import codec, outside
from melra.values.classes import Classes
from melra.values.digits import read_keeping_digits


def reply_of(value: Any, what: str) -> Reply:
    tree = codec.encode(value, codec.ANY_CLASS, what)
    return Reply(tree) if isinstance(tree, str) else Reply(json.encode(tree).decode(), True)


def value_of(state: State, node: Node, reply: Reply, annotation: Any, what: str) -> Any:
    """Of an answer or a message, whose sender may not have had the annotation."""
    if (kept := with_defaults(state, node)) is not node:
        return codec.decode(recorded_value(state, kept), Classes(annotation), what)
    if not reply.is_json:
        return outside.from_text(reply.text, annotation, what)
    tree = read_keeping_digits(reply.text)
    if type(tree) is int and annotation in (float, Any):
        return tree  # as in any annotated code, an int is a float already
    return outside.from_tree(tree, annotation, what)


class TasklessCall(Call):
    def _first_work(self, state: State) -> Begin:
        return Begin(self.id)


class WaitCall(TasklessCall):
    def __init__(self, scope: Scope, its_plan: plan.Question | plan.Sleep) -> None:
        self._plan = its_plan
        super().__init__(scope, its_plan.id, its_plan)

    def difference(self, recorded: plan.NodePlan) -> str | None:
        if recorded == self._plan:
            return None
        if not isinstance(recorded, type(self._plan)):
            return "something else under that name"
        if isinstance(recorded, plan.Question) and isinstance(self._plan, plan.Question):
            if replace(recorded, prompt=self._plan.prompt) == self._plan:
                return None  # It may be reworded, and stays as it was first asked.
            if recorded.timeout_ms == self._plan.timeout_ms:
                return f"different choices, {list(choices_of(recorded))!r:.200}"
            return "a different timeout"
        return "a different duration"

    def value(self, state: State, node: Node) -> Any:
        return None

    def failure(self, state: State, node: Node) -> Exception:
        return TimedOut(f"{self.id}: nobody answered in time")


class QuestionCall(WaitCall):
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
        if self._choices:
            # From the command line every choice comes as text.
            answer = answer if answer in self._choices else Reply(answer.text, not answer.is_json)
            if self._annotation is Any:
                return self._choices[answer]
        try:
            return value_of(state, node, answer, self._annotation, what)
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
