"""Workflows that a factory makes. They share a name and a file, so neither tells them apart."""

import gc
import inspect
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from weakref import WeakSet

from melra.effects.python.declaration import Declared
from melra.errors import UsageError
from melra.functions import layers

_MADE: defaultdict[tuple[str, str], WeakSet[Declared]] = defaultdict(WeakSet)


def note(workflow: Declared) -> None:
    every = layers(workflow.function)
    is_bound = any(inspect.ismethod(each) or isinstance(each, partial) for each in every)
    if is_bound or getattr(every[-1], "__closure__", None):
        _MADE[workflow.name, workflow.source].add(workflow)


def refuse_if_one_of_several(workflow: Declared) -> None:
    made = _MADE.get((workflow.name, workflow.source), ())
    if workflow not in made or _count(made) == 1:
        return
    gc.collect()  # Those that nothing holds have been replaced, as in a notebook.
    if (count := _count(made)) > 1:
        raise UsageError(
            "code_ambiguous",
            f"{workflow.source} has made {count} workflows named {workflow.name!r}. Give each a "
            "name= of its own; continue a run that has begun with Engine.run(workflow, run_id=...)",
        )


def _count(made: Iterable[Declared]) -> int:
    return len({id(each.function) for each in made})
