"""Recording what a `default_factory` adds to a recorded value, so that every replay agrees.

A class may have gained such a field since, or a person's JSON may leave one out. The value as it
is first rebuilt is recorded by a read of its own, which stands for it from then on.
"""

from typing import Any

from melra.core.defaults import defaults_id, with_defaults
from melra.core.state import Node, State
from melra.effects.python.context import Kind
from melra.effects.python.declaration import Declared, DeclaredStep
from melra.effects.python.signature import Arguments
from melra.errors import UsageError
from melra.pipeline.records import recorded_value
from melra.pipeline.scope import Scope
from melra.pipeline.task_calls import StepCall
from melra.values import codec
from melra.values.factories import Noting


class _Keeping(StepCall):
    def __init__(self, scope: Scope, node_id: str, tree: codec.Tree) -> None:
        step = DeclaredStep(lambda: codec.Stored(tree), "melra.defaults", Kind.READ)
        super().__init__(scope, node_id, step, {})

    def value(self, state: State, node: Node) -> None:
        """The body has the value already."""


def keep(scope: Scope, node_id: str, value: Any) -> codec.Tree | None:
    """Gives the tree that it has recorded, if it has."""
    with scope.replay.owner.locked as state:
        # A run that has stopped records nothing more. It is replayed only to meet its steps.
        if scope.replay.is_dry or not state.the_run().follows_body:
            return None
    try:
        tree = codec.encode(value, codec.ANY_CLASS, node_id)
    except UsageError:
        return None  # nor could any call be given it
    _Keeping(scope, node_id, tree).run()
    return tree


def settled_arguments(scope: Scope, workflow: Declared, arguments: Arguments) -> Arguments:
    """A run's own arguments, each with the defaults that it was first given."""
    return {
        name: tree if codec.is_plain(tree) else _settled(scope, workflow, name, tree)
        for name, tree in arguments.items()
    }


def _settled(scope: Scope, workflow: Declared, name: str, tree: codec.Tree) -> codec.Tree:
    node_id = f"{name}:defaults"
    with scope.replay.owner.locked as state:
        if (node := state.nodes.get(node_id)) and state.result_of(node):
            node = with_defaults(state, node)
            node_id, tree = defaults_id(node), recorded_value(state, node)
    try:
        with Noting() as filled:
            value = workflow.signature.decode_argument(name, tree, workflow.name)
    except KeyError:
        return tree  # its parameter is gone, as decoding them all will say
    return (keep(scope, node_id, value) if filled else None) or tree
