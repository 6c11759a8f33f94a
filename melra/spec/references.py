"""Checking, at plan time, that an expression reads only what there will be."""

from collections.abc import Collection, Iterator

from melra.spec.expressions import Expression, Path
from melra.spec.suggestions import nearest, suggest

_EVERYWHERE = ("inputs", "nodes", "run")
_ONLY_IN = {
    "item": "the body of a for_each",
    "index": "the body of a for_each or a bounded_loop",
    "previous": "a request that follows another in its list",
}


def faults_in(
    expression: Expression, inputs: Collection[str], local: Collection[str]
) -> Iterator[str]:
    """`local` holds whichever of `item`, `index` and `previous` exist where it stands."""
    for path in expression.paths:
        if fault := _fault(path, inputs, (*_EVERYWHERE, *local)):
            yield f"`{expression.text}` {fault}"


def nodes_named(expression: Expression) -> list[str]:
    return [path[1] for path in expression.paths if len(path) > 1 and path[0] == "nodes"]


def _fault(path: Path, inputs: Collection[str], roots: tuple[str, ...]) -> str | None:
    match path:
        case ():
            return f"must begin with one of: {', '.join(roots)}"
        case (root, *_) if root in _ONLY_IN and root not in roots:
            return f"reads `{root}`, which exists only in {_ONLY_IN[root]}"
        case (root, *rest) if root not in roots:
            hint = "" if rest or nearest(root, roots) else f". Text goes in single quotes: '{root}'"
            return f"reads `{root}`, which does not exist. {suggest(root, roots)}{hint}"
        case ("inputs", name, *_) if name not in inputs:
            remedy = suggest(name, inputs) if inputs else "Declare it under `inputs`"
            return f"reads the input {name!r}, which is not declared. {remedy}"
        case ("nodes",):
            return "must name one node, as in nodes.build.result"
        case ("nodes", _, key, *_) if key not in ("result", "status"):
            return f"reads {key!r} of a node, which has only `result` and `status`"
        case ("run", key, *_) if key != "id":
            return f"reads run.{key}, and there is only run.id"
        case _:
            return None
