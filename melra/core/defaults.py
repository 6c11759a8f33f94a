"""The reads that keep a recorded value with the defaults that its class has gained since."""

from melra.core.state import Node, State

_SUFFIX = ":defaults"


def defaults_id(node: Node) -> str:
    """Of the read that keeps its value with the defaults that were added to it."""
    # `retry` may give a call a new task, and so a new value.
    return f"{node.id}{_SUFFIX}{len(node.task_ids)}"


def with_defaults(state: State, node: Node) -> Node:
    """The node whose value stands for this one's, which is usually itself."""
    while (later := state.nodes.get(defaults_id(node))) and state.result_of(later):
        node = later
    return node


def is_for_defaults(node: Node) -> bool:
    return node.id.rstrip("0123456789").endswith(_SUFFIX)
