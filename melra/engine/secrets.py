"""Which values a stream hides, and so must not be quoted in what it shows."""

import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice, repeat
from typing import Any
from urllib.parse import unquote

from msgspec import Struct, json

from melra.core.machines.node import FINISHED
from melra.core.plan import Call, Question, Send, Spawn
from melra.core.state import Node, State
from melra.core.task import Task
from melra.core.values import Fault
from melra.evidence.quotations import Span, Values, masked, placed
from melra.evidence.redaction import HIDDEN, MIN_SECRET_CHARS, shown_and_hidden
from melra.spec.stored import as_written, decode_expressions

ARGUMENTS = "arguments"
# What an expression takes from these is shown in any case.
_SHOWN_ROOTS = ("run", "index")
_ASKING = ("prompt", "assignee", "goal")
# Such as `customer_id`, `Content-Type` or `s3Bucket`. Any other key of an object is data.
_FIELD_NAME = re.compile(r"(?:[^\W\d]|-)++\d{0,3}(?:[^\W\d]|-)*+")
_UP_TO_A_PATH = re.compile(r"[^/?#]*//[^/?#]*/[^?#]*")
_ROW_NUMBER = re.compile("[0-9]{0,3}")


class Mask(Struct):
    """For the texts of one task, node or run."""

    secrets: "Secrets"
    own: Values
    node_id: str = ""
    written: str = ""  # what its author put into fields that are shown
    shown: str = ""  # those fields, once expressions have been resolved
    _known: dict[str, str] = {}

    def __call__(self, text: str) -> str:
        if len(text) < MIN_SECRET_CHARS:
            return text
        if text not in self._known:
            spans = self._spans(text)
            self._known[text] = masked(text, spans) if spans else text
        return self._known[text]

    def hides_nothing(self) -> bool:
        return self.own.is_empty and self.secrets.of_the_run.is_empty

    def quoted_by_its_request(self) -> tuple[str, ...]:
        quoted = {self.shown[start:end] for start, end in self._spans(self.shown)}
        return tuple(sorted(quoted.union(self.own.placed)))

    def _spans(self, text: str) -> list[Span]:
        state = self.secrets.state
        spans = self.own.quoted_in(text, self.written) + self.secrets.quoted_in(text, self.written)
        public = f"{state.id}\0{state.workspace}\0{self.node_id}"
        # A short one was found by its place, and is in those only by chance.
        return [(a, b) for a, b in spans if b - a < MIN_SECRET_CHARS or text[a:b] not in public]


class Secrets:
    """Of one stream. Each value is read once, and only when there is a text to mask."""

    def __init__(self, state: State) -> None:
        self.state = state
        self._run = state.run
        self._values: Values | None = None
        self._template: tuple[bytes, Any, list[str]] = b"", None, []  # which items share
        self._nodes_seen = 0
        self._unfinished: list[Node] = []

    def is_of(self, state: State) -> bool:
        """Each history has values of its own."""
        return state is self.state and state.run is self._run

    @property
    def of_the_run(self) -> Values:
        """A definition's inputs. For a program, all that its body has had in its hands."""
        run = self.state.run
        if self._values is None:
            given = run and (run.program.arguments if run.program else run.created.inputs)
            self._values = self._as_values(_texts_in(json.decode(given or b"{}")))
        if run and run.is_program:
            self._values.add(self._news_of_the_body())
        return self._values

    def quoted_in(self, text: str, written: str) -> list[Span]:
        """Where the text has one of the run's own values."""
        if self._run and self._run.is_program:
            # A body may have built its request from anything, so none of that is known to be meant.
            return self.of_the_run.quoted_in(text)
        return _quoted_in(self.of_the_run, text, written)

    def for_request(self, request: bytes, planned: bytes, node_id: str = "") -> Mask:
        """`planned` is the request as its node has it, before any expression was resolved."""
        document = as_written(request)
        shown, hidden = shown_and_hidden(document)
        own, written = _texts_in(hidden), shown
        if request != planned:
            if planned is not self._template[0]:
                template = as_written(planned)
                self._template = planned, template, shown_and_hidden(template)[0]
            _, template, written = self._template
            own += _carried(template, document)
        return Mask(
            self,
            self._as_values([*dict.fromkeys(own)]),
            node_id,
            "\0".join(written),
            "\0".join(shown),
        )

    def for_task(self, task: Task) -> Mask:
        """For what its own code has said, which may quote its result too."""
        request, place = self.state.request_of(task), task.place
        planned = self.state.request_at(place) if place else request
        mask = self.for_request(request, planned, place.node if place else "")
        kept = json.decode(task.partial_result or b"{}").get(ARGUMENTS)
        mask.own.add(_texts_in([kept, shown_and_hidden(json.decode(task.result or b"{}"))[1]]))
        return mask

    def for_values(self, values: Any) -> Mask:
        return Mask(self, self._as_values(_texts_in(values)))

    def for_node(self, node: Node) -> Mask:
        expressions, plan = node.terms.expressions, node.plan
        template = (expressions and decode_expressions(expressions).template) or {}
        texts = {key: getattr(plan, key) for key in _ASKING if key in plan.__struct_fields__}
        own = _texts_in(node.answer and node.answer.text) + _carried(template, texts)
        written = [str(template.get(key, text)) for key, text in texts.items()]
        written += plan.choices if isinstance(plan, Question) else ()
        return Mask(self, self._as_values(own), node.id, "\0".join(written))

    def for_run(self) -> Mask:
        """Its error may repeat that of any request which has failed."""
        failed = (task for task in self.state.tasks.values() if task.error)
        requests = map(as_written, map(self.state.request_of, failed))
        hidden = [shown_and_hidden(each)[1] for each in requests]
        return Mask(self, self._as_values(_texts_in(hidden)))

    def _as_values(self, texts: list[str]) -> Values:
        return Values(texts, self.state.workspace)

    def _news_of_the_body(self) -> Iterator[str]:
        state = self.state
        added = islice(reversed(state.nodes.values()), len(state.nodes) - self._nodes_seen)
        nodes = [*self._unfinished, *(n for n in added if not n.is_compensation)]
        self._nodes_seen = len(state.nodes)
        self._unfinished = [node for node in nodes if node.status not in FINISHED]
        for node in nodes:
            if node.status in FINISHED:
                yield from _texts_in(_handled_at(state, node))


@lru_cache(maxsize=16)
def _quoted_in(inputs: Values, text: str, written: str) -> list[Span]:
    """A definition's inputs never change, and the items of a batch repeat their texts."""
    return inputs.quoted_in(text, written)


def _handled_at(state: State, node: Node) -> list[Any]:
    """A call's arguments, and a result, an answer or a message. One of the choices is no secret."""
    if isinstance(node.plan, Question) and node.plan.choices:
        return []
    hidden = shown_and_hidden(json.decode(state.result_of(node) or b"{}"))[1]
    match node.plan:
        case Call(request=request):
            hidden.append(json.decode(request)["operation"].get("kwargs"))
            # A read that has failed keeps there the arguments that its request has by digest.
            kept = state.tasks[node.task_ids[-1]].partial_result if node.task_ids else None
            hidden.append(json.decode(kept or b"{}").get(ARGUMENTS))
        case Spawn(program=program):
            hidden.append(json.decode(program.arguments))
        case Send(value=value):
            hidden.append(json.decode(value.text) if value.is_json else value.text)
    if node.standing and node.standing.result:
        hidden.append(json.decode(node.standing.result))
    if node.standing and node.standing.error:
        hidden += _masked_in(node.standing.error)
    return hidden


def _masked_in(fault: Fault) -> list[str]:
    """What another run has hidden in its error."""
    first, *pieces = fault.message.split(HIDDEN)
    exact, at, found = fault.exact or "", len(first), []
    for number, piece in enumerate(pieces, 1):
        end = len(exact) - len(piece) if number == len(pieces) else exact.find(piece, at)
        found.append(exact[at:end])
        at = end + len(piece)
    return found if exact else []


def _texts_in(document: Any) -> list[str]:
    """Every text and number, in JSON or in a Python value's stored form."""
    texts, left = [], [document]
    while left:
        value = left.pop()
        if type(value) in (str, int, float):
            texts.append(str(value))
        elif type(value) is list:
            left += value
        elif type(value) is dict and "$" in value and "v" in value:
            left.append(value["v"])
            if value["$"] == "bytes":
                with suppress(TypeError, ValueError):  # Anybody's JSON may have such keys.
                    texts.append(b64decode(value["v"]).decode())
        elif type(value) is dict:
            left += value.values()
            texts += [
                k for k in value if len(k) >= MIN_SECRET_CHARS and not _FIELD_NAME.fullmatch(k)
            ]
    return texts


def _carried(template: Any, resolved: Any) -> list[str]:
    """What expressions put in. It is read off the two forms, so no result is decoded again."""
    texts, left = list[str](), [("", template, resolved)]
    while left:
        key, before, after = left.pop()
        if type(before) is dict and type(after) is dict:
            left += zip(before, before.values(), map(after.get, before), strict=True)
        elif type(before) is list and type(after) is list:
            left += zip(repeat(key), before, after)
        elif type(before) is str and "${{" in before and before != after:
            if type(after) is not str:
                texts += _texts_in(after)
                continue
            for start, end in _gaps(before, after):
                gap = after[start:end]
                texts += _in_a_url(after[:start], gap) if key == "url" else [gap]
    return texts


def _in_a_url(before: str, gap: str) -> list[str]:
    """In a path a value is hidden however short it is, unless it is a small number."""
    texts = [gap, plain := unquote(gap)]
    is_short = len(plain) < MIN_SECRET_CHARS and not _ROW_NUMBER.fullmatch(plain)
    if is_short and _UP_TO_A_PATH.fullmatch(before):
        texts += [placed(before, gap), placed(unquote(before), plain)]
    return texts


def _gaps(template: str, resolved: str) -> Iterator[Span]:
    """The parts of `resolved` that lie between the template's own words."""
    from melra.spec.templates import scan  # Slow to import, and a Python run never needs it.

    pieces, at, is_hidden = scan(template), 0, False
    for number, piece in enumerate(pieces, 1):
        if not isinstance(piece, str):
            is_hidden |= any(path[0] not in _SHOWN_ROOTS for path in piece.paths)
            continue
        start = resolved.rfind(piece) if number == len(pieces) > 1 else resolved.find(piece, at)
        if is_hidden:
            yield at, start
        at, is_hidden = start + len(piece), False
    if is_hidden:
        yield at, len(resolved)
