"""What can be told of a run's expressions before their turn has come."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, cast

from melra.core import commands as cmd
from melra.core.machines.node import NodeStatus
from melra.core.plan import ForEach
from melra.core.state import Node, State
from melra.core.values import Place
from melra.effects.file.table_model import Table
from melra.engine import batches
from melra.engine.mending import Item
from melra.engine.resolver import Resolver, ResultLost
from melra.spec import resolving, samples, secrecy, stored, templates
from melra.spec.expressions import BadExpression, Expression
from melra.spec.request import Request
from melra.spec.templates import Site
from melra.spec.validation import validate

_ENDED = (NodeStatus.VERIFIED_COMPLETE, NodeStatus.SKIPPED)
_NO_VALUE = (BadExpression, ResultLost, resolving.Unresolvable)

ReadTable = Callable[[Table, str | None], list[Item]]


class Unknown(NamedTuple):
    awaits: tuple[str, ...] = ()  # the nodes whose results it needs
    fault: str | None = None  # why it could not be worked out as things stand
    writer: str | None = None  # a node that has yet to run, and may change its table


class Foresight(Resolver):
    """Nothing is read from a node that has yet to end, since that may still change."""

    def __init__(self, state: State) -> None:
        super().__init__()
        self._state = state

    def nodes_read(self, expressions: Iterable[Expression]) -> list[Node]:
        names = (path[1] for each in expressions for path in each.paths if path[0] == "nodes")
        return [*filter(None, map(self._state.nodes.get, dict.fromkeys(names)))]

    def awaited(self, expressions: Iterable[Expression]) -> tuple[str, ...]:
        read = self.nodes_read(expressions)
        return tuple(each.id for each in read if not (each.status in _ENDED or each.tolerated))

    def reads_its_lane(self, expressions: Iterable[Expression]) -> bool:
        """Whether they need the result of an earlier request of the same item, branch or round."""
        return any(
            root == "previous" or (root == "nodes" and rest[0] not in self._state.nodes)
            for each in expressions
            for root, *rest in each.paths
        )

    def holds(self, guard: str | None, place: Place | None = None) -> bool | Unknown:
        """What a `when` says."""
        read = [templates.sole_expression(guard)] if guard else []
        if self.awaited(read) or self.reads_its_lane(read):
            return Unknown()
        try:
            return resolving.is_wanted(guard, self._at(place))
        except _NO_VALUE as error:
            return _for_want_of(error)

    def with_items(self, node: Node, read_table: ReadTable) -> ForEach | Unknown:
        """A for_each's plan, as it would be prepared now."""
        plan, own = node.plan, expressions_of(node)
        assert isinstance(plan, ForEach)
        if not node.unprepared or (plan.items and not node.lanes):
            return plan
        read = [templates.sole_expression(own.items)] if own.items else _in(Table, own.table)
        if awaited := self.awaited(read):
            return Unknown(awaited)
        try:
            items = resolving.resolve_items(own, self._at(None))
        except _NO_VALUE as error:
            return _for_want_of(error)
        if isinstance(items, Table):
            reading = partial(read_table, items, own.key)
        else:
            reading = partial(batches.keyed, ((0, each) for each in items), own.key)
        match batches.preparation(self._state, node, reading):
            case [cmd.PrepareNode(plan=ForEach() as prepared)]:
                return prepared
            case [cmd.FailNode() as failure]:
                return Unknown(fault=failure.error.message)
        return Unknown()

    def resolved(self, place: Place, request: bytes) -> bytes | Unknown:
        """As its task would have it."""
        if not stored.is_template(request):
            return request
        try:
            return resolving.resolve_request(request, self._at(place))
        except _NO_VALUE as error:
            return _for_want_of(error)

    def sketch(self, template: bytes) -> dict[str, Any]:
        """For showing: what is known is filled in, and the rest stays as it is written."""

        def piece_of(piece: str | Expression) -> str | Expression:
            with suppress(*_NO_VALUE):
                if not isinstance(piece, str) and self.is_known([piece]):
                    return templates.as_text(piece.require(self._at(None)([piece])))
            return piece

        return self._filled(template, lambda site: templates.source(map(piece_of, site.template)))

    def likeness(self, template: bytes) -> Request | None:
        """With stand-ins for what is not known, to tell what sort of operation it will be."""
        request, _ = validate(Request, self._filled(template, samples.sample_for), "")
        return cast(Request | None, request)

    def _filled(self, template: bytes, otherwise: Callable[[Site], Any]) -> dict[str, Any]:
        def value_at(site: Site) -> Any:
            with suppress(*_NO_VALUE):
                if self.is_known(site.expressions):
                    return site.value(self._at(None)(site.expressions))
            return otherwise(site)

        written = stored.as_written(template)
        if not stored.is_template(template):
            return written
        return dict(templates.transform(Request, written, "", value_at))

    def is_known(self, expressions: list[Expression]) -> bool:
        varies = not roots_of(expressions).isdisjoint(("item", "index", secrecy.ROOT))
        return not (varies or self.reads_its_lane(expressions) or self.awaited(expressions))

    def _at(self, place: Place | None) -> resolving.Context:
        return partial(self._context, self._state, place)


def expressions_of(node: Node) -> stored.NodeExpressions:
    own = node.terms.expressions
    return stored.decode_expressions(own) if own else stored.NO_EXPRESSIONS


def expressions_in(request: bytes) -> list[Expression]:
    return _in(Request, stored.as_written(request)) if stored.is_template(request) else []


def roots_of(expressions: Iterable[Expression]) -> set[str]:
    return {path[0] for each in expressions for path in each.paths}


def _for_want_of(error: Exception) -> Unknown:
    """A lost result is no mistake: a person will be asked for it."""
    return Unknown() if isinstance(error, ResultLost) else Unknown(fault=str(error))


def _in(shape: Any, raw: Any) -> list[Expression]:
    found: list[Expression] = []
    templates.transform(shape, raw, "", lambda site: found.extend(site.expressions))
    return found
