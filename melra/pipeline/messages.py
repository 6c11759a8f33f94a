"""Sending and receiving messages in a body."""

from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec.structs import replace

from melra.core import commands as cmd
from melra.core import plan
from melra.core.decide import decide
from melra.core.decide.nodes import is_same_reply
from melra.core.due import Work
from melra.core.machines.node import NodeStatus
from melra.core.outgoing import delivery_of
from melra.core.state import Node, State
from melra.core.talking import letter_for
from melra.core.values import Fault, Reply, is_text
from melra.effects.python.declaration import Duration, invalid, milliseconds
from melra.engine.jobs import Commit, Job
from melra.engine.proposals import OpenReader, Proposal
from melra.errors import LogDamaged, NotFound, Refused, TimedOut, UsageError
from melra.log.histories import had_message_key
from melra.log.sealing import Keys
from melra.pipeline.replay import SHORT_WAIT_MS
from melra.pipeline.scope import Scope, current_scope
from melra.pipeline.waits import TasklessCall, reply_of, value_of

T = TypeVar("T", covariant=True)
MAX_TOPICS, MAX_NAME_CHARS = 100, 200
_PASS_OVER = "It counts as received, so mend `returns`, or catch this and receive the next"


@dataclass(frozen=True)
class Message(Generic[T]):
    topic: str
    value: T


class _Unfit(NamedTuple):
    why: str


def send(run_id: str, topic: str, value: Any = None, key: str | None = None) -> Any:
    """Puts a message in a run's inbox, exactly once. It raises `Refused` if that run has ended."""
    scope = current_scope("melra.send")
    if not (is_text(run_id) and run_id and run_id.isprintable() and " " not in run_id):
        raise invalid(f"melra.send takes a run's id first, as `child.id`; not {run_id!r:.80}")
    message = checked_message(topic, value, key, "melra.send")
    return SendCall(scope, plan.Send(scope.identify("melra.send"), (), run_id, *message)).made()


def receive(*topics: str, timeout: Duration | None = None, returns: Any = Any) -> Any:
    """Waits for the oldest `Message` on any of these topics. It raises `TimedOut` after `timeout`.

    `returns` is the annotation from which a value such as a dataclass is rebuilt.
    """
    scope = current_scope("melra.receive")
    if not 0 < len(topics) <= MAX_TOPICS:
        raise invalid(f"melra.receive takes 1 to {MAX_TOPICS} topics, as in receive('paid')")
    wanted = tuple(checked_topic(each, "melra.receive") for each in topics)
    timeout_ms = None if timeout is None else milliseconds(timeout, "the timeout of melra.receive")
    its_plan = plan.Receive(scope.identify("melra.receive"), (), wanted, timeout_ms)
    return ReceiveCall(scope, its_plan, returns).made()


def checked_topic(topic: object, what: str, noun: str = "topic") -> str:
    if not (isinstance(topic, str) and 0 < len(topic) <= MAX_NAME_CHARS and topic.isprintable()):
        wanted = f"text of 1 to {MAX_NAME_CHARS} printable characters"
        raise invalid(f"the {noun} of {what} must be {wanted}, not {topic!r:.80}")
    return str.__str__(topic)  # and not a subclass, such as an enum


def checked_message(
    topic: str, value: Any, key: str | None, what: str
) -> tuple[str, Reply, str | None]:
    topic = checked_topic(topic, what)
    reply = value if isinstance(value, Reply) else reply_of(value, f"the message on {topic!r}")
    return topic, reply, None if key is None else checked_topic(key, what, "key")


def delivering(
    keys: Keys, reader: OpenReader, state: State, delivery: cmd.Deliver
) -> list[cmd.Command]:
    """Nothing, if its key was used in an earlier history."""
    key, has_continued = delivery.message.key, state.the_run().history
    is_repeat = key is not None and has_continued and had_message_key(keys, reader(), state, key)
    return [] if is_repeat else [delivery]


class SendCall(TasklessCall):
    is_mutation = True

    def __init__(self, scope: Scope, its_plan: plan.Send) -> None:
        self._plan = its_plan
        super().__init__(scope, its_plan.id, its_plan)

    def difference(self, recorded: plan.NodePlan) -> str | None:
        ours = self._plan
        if not isinstance(recorded, plan.Send):
            return "something else under that name"
        if not is_same_reply(recorded.value, ours.value):
            return "a different value"
        return None if replace(recorded, value=ours.value) == ours else "another run, topic or key"

    def value(self, state: State, node: Node) -> None:
        return None

    def failure(self, state: State, node: Node) -> Exception:
        assert node.error
        kind = NotFound if node.error.code == "workflow_not_found" else Refused
        return kind(node.error.code, f"{self.id}: {node.error.revealed().message}")

    def _do(self, work: Work, nodes: tuple[plan.NodePlan, ...]) -> Job[None]:
        owner = self.replay.owner

        def commands(reader: OpenReader) -> list[cmd.Command]:
            return [
                *([cmd.AddNodes(nodes)] if nodes else []),
                self._post(reader, sending.consulted),
            ]

        sending = Proposal(owner.stream, commands, False, owner.epoch, owner.lease)
        sending.consults = self._plan.to
        yield Commit((sending,))

    def _post(self, reader: OpenReader, addressee: State | None) -> cmd.Post:
        journal, to = self.replay.owner.runtime.journal, self._plan.to
        try:
            if addressee is None:
                raise LogDamaged(f"run {to} is damaged; `melra log verify` says where")
            delivery = delivery_of(self.replay.state.id, self._plan)
            is_new = delivering(journal.keys, reader, addressee, delivery)
            return cmd.Post(self.id, None, not (is_new and decide(addressee, delivery, 0)))
        except (NotFound, Refused, LogDamaged) as refusal:
            return cmd.Post(self.id, Fault.of(refusal))


class ReceiveCall(TasklessCall):
    ends_with_its_body = may_end_ahead = True

    def __init__(self, scope: Scope, its_plan: plan.Receive, annotation: Any) -> None:
        self._plan, self._annotation = its_plan, annotation
        self._is_given_up = self._is_put_back = False
        super().__init__(scope, its_plan.id, its_plan)

    def difference(self, recorded: plan.NodePlan) -> str | None:
        if not isinstance(recorded, plan.Receive):
            return "something else under that name"
        # A deploy may listen to more, or wait for another time. The recorded call stands.
        is_known = set(recorded.topics) <= set(self._plan.topics)
        return None if is_known else f"other topics, {list(recorded.topics)!r:.200}"

    def give_up(self) -> None:
        """In this order, so that whichever of the two a commit sees, no message stays taken."""
        self._is_given_up = True
        self.replay.owner.stream.unsent.append(cmd.PutBack(self.id))

    def follow(self, *, lingers: bool = False, blocks: bool = False) -> Job[None]:
        if not self._is_given_up:
            yield from super().follow(lingers=lingers, blocks=blocks)
        # Only once, since the news has every stopped call followed again, and this is one.
        if self._is_given_up and not (self._is_put_back or self.replay.is_dry):
            self._is_put_back = True
            self.replay.waits.pop(self.id, None)
            yield self.replay.owner.commit()
            # Another receive may be waiting for what it has put back.
            self.replay.owner.hear_news(0)

    def result(self) -> Message[Any]:
        value = super().result()
        if isinstance(value, _Unfit):
            # Anybody can send anything, so a body must be able to catch this and go on.
            raise UsageError("message_unusable", f"{value.why}. {_PASS_OVER}")
        assert self.ended
        letter = self.ended[1].letter
        assert letter
        return Message(letter.topic, value)

    def value(self, state: State, node: Node) -> Any:
        assert node.letter is not None
        what = f"the message on {node.letter.topic!r} that {self.id} has received"
        try:
            return value_of(state, node, node.letter.value, self._annotation, what)
        except UsageError as error:
            return _Unfit(error.message)

    def failure(self, state: State, node: Node) -> Exception:
        return TimedOut(f"{self.id}: no message came in time")

    def _ended(self, state: State, node: Node) -> Node | None:
        # The inbox still has any message that has been taken ahead of its record.
        if self.replay.owner.stream.unsent or node.status is NodeStatus.CANCELLED:
            return None
        letter = letter_for(state.the_run(), node)
        return replace(node, letter=letter, answer=letter.value) if letter else None

    def expects_news_until(self, state: State, node: Node) -> int | None:
        if node.wake_at and (self._plan.timeout_ms or 0) <= SHORT_WAIT_MS:
            return node.wake_at
        is_awaited = self.replay.owner.options.is_supervised or state.the_run().live_children
        return super().expects_news_until(state, node) if is_awaited else None

    def _do(self, work: Work, nodes: tuple[plan.NodePlan, ...]) -> Job[None]:
        owner, commands = self.replay.owner, self._commands(work, nodes)
        self.replay.newborns.hand_over()

        def unless_given_up(reader: OpenReader) -> list[cmd.Command]:
            return [] if self._is_given_up else commands

        yield Commit((Proposal(owner.stream, unless_given_up, False, owner.epoch, owner.lease),))
