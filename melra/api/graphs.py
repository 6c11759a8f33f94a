"""The graph of what a person names: a definition's file, or a run."""

import os
from collections.abc import Callable
from pathlib import Path

from melra.api import code
from melra.api.lookup import expand, has_run, open_run
from melra.api.views.graph import definition_graph, run_graph
from melra.engine.runtime import Runtime
from melra.errors import InvalidDocument, NotFound, Refused
from melra.log.store import StreamKind


def graph_of(name: str, open_runtime: Callable[[], Runtime]) -> str:
    """A file comes before a run of the same name, and needs no store."""
    path = Path(name)
    if os.path.exists(name) and not os.path.isdir(name) and not code.is_program(path):
        return _graph_of_file(path)
    runtime = open_runtime()
    if name and has_run(runtime, run_id := expand(runtime, StreamKind.RUN, name)):
        return run_graph(open_run(runtime, run_id).state)
    if code.split(path)[0].endswith(".py"):
        message = "a Python workflow has no graph until it runs; name a run of it"
        raise Refused("graph_unavailable", message)
    message = f"{name!r} is neither a file nor a run; `melra workflow list` lists the runs"
    raise NotFound("workflow_not_found", message)


def _graph_of_file(path: Path) -> str:
    """The policy has no say in what a definition looks like."""
    from melra.spec.compiler import compile_definition
    from melra.spec.source import load_file, located

    with located(path):
        compiled, problems = compile_definition(load_file(path), lambda part, where: [])
        if compiled is None:
            raise InvalidDocument(str(path), problems)
    return definition_graph(compiled.plans, compiled.terms)
