"""The expressions of a definition's nodes. Each reads results, and turns out as it was meant to."""

from functools import cache

from melra.spec import stored

NULL = "inputs.missing"
_OUTCOMES = WANTED, UNWANTED, BROKEN = " != ''", " == ''", " | missing"  # how a `when` ends


def reading(node_ids, *others):
    """A text that is made from the results of all of these."""
    paths = ("run.id", *others, *(f'nodes."{each}".result' for each in node_ids))
    return f"to_string([{', '.join(paths)}])"


def of_node(outcome, node_ids, items=None):
    listed = None if items is None else f"`{[0] * items}`"
    # One that failed on a result that a person had typed would ask for another, for ever.
    when = reading(() if outcome == BROKEN else node_ids) + outcome
    return stored.encode_expressions(stored.NodeExpressions(when, listed, None))


@cache
def outcome_of(expressions):
    """None for a node that has none."""
    if expressions is None:
        return None
    return next(filter(stored.decode_expressions(expressions).when.endswith, _OUTCOMES))
