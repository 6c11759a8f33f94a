"""`crash_test`: the harness, for a test suite."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from melra.core.values import Reply, is_text
from melra.effects.python.declaration import invalid
from melra.effects.python.signature import shape_of
from melra.engine.settings import Settings
from melra.errors import UsageError
from melra.pipeline.callables import Workflow
from melra.pipeline.decorators import declaration_of
from melra.pipeline.messages import checked_message
from melra.pipeline.waits import reply_of
from melra.testing.harness import DEFAULT_MAX_POINTS, run_trials
from melra.testing.orders import Code, Target
from melra.testing.report import CrashReport


def crash_test(
    workflow: Workflow[..., Any],
    /,
    *args: Any,
    setup: Callable[[], object] | None = None,
    observe: Callable[[], object] | None = None,
    real_effects: bool = False,
    kwargs: Mapping[str, Any] | None = None,
    answers: Mapping[str, Any] | None = None,
    messages: Iterable[tuple[str, Any]] = (),
    fork_at: str | None = None,
    repeat: Iterable[str] = (),
    workspace: str | os.PathLike[str] | None = None,
    max_points: int = DEFAULT_MAX_POINTS,
) -> CrashReport:
    """Kills the workflow at each boundary, resumes it, and compares with an undisturbed run.

    `setup` runs first in every process of every trial, to put fakes in place. Without it, say
    `real_effects=True`. `observe` runs in this process after each trial, and returns what that
    trial did to the world beyond its files. Every approval is given.

    Each of `messages` is a topic and a value, for the first run that waits on that topic. With
    `fork_at`, the run is completed and forked at that node, and it is the fork that is killed.
    """
    if setup is None and not real_effects:
        raise UsageError(
            "crashtest_not_allowed",
            "a crash test repeats the workflow's effects many times. Put fakes in place with "
            "setup=, or allow it with real_effects=True",
        )
    if type(max_points) is not int or max_points < 2:
        raise invalid(f"max_points must be a whole number of 2 or more, not {max_points!r:.80}")
    declared = declaration_of(workflow)
    target = Target(
        _findable(declared.function, declared.name, "the workflow"),
        declared.signature.encode(args, kwargs or {}, declared.name),
        {name: reply_of(value, f"the answer to {name}") for name, value in (answers or {}).items()},
        approves=True,
        setup=setup and _findable(setup, getattr(setup, "__name__", ""), "setup"),
        shape=shape_of(args, kwargs or {}),
        messages=_checked_messages(messages),
        fork_at=fork_at,
        repeat=_checked_fork(fork_at, repeat),
    )
    settings = Settings.from_environment({**os.environ, "MELRA_DATABASE_URL": ""})
    if workspace is not None:
        settings = replace(settings, workspace=Path(workspace))
    return run_trials(settings, target, max_points, observe)


def _checked_messages(messages: Iterable[tuple[str, Any]]) -> tuple[tuple[str, Reply], ...]:
    pairs = list(messages) if isinstance(messages, Iterable) else [messages]
    if not all(isinstance(each, tuple | list) and len(each) == 2 for each in pairs):
        raise invalid(f"messages must be a list, as in [('paid', 42)]; not {messages!r:.80}")
    return tuple(checked_message(topic, value, None, "messages")[:2] for topic, value in pairs)


def _checked_fork(at: str | None, repeat: Iterable[str]) -> tuple[str, ...]:
    if not (at is None or is_text(at)):
        raise invalid(f"fork_at must be the id of a node, as in 'charge#1'; not {at!r:.80}")
    is_a_list = isinstance(repeat, Iterable) and not isinstance(repeat, str)
    if not (is_a_list and all(map(is_text, repeat := tuple(repeat)))):
        raise invalid(f"repeat must be a list of ids, as in ['charge#1']; not {repeat!r:.80}")
    if repeat and at is None:
        raise invalid("repeat is for a fork; say where to make one with fork_at=")
    return tuple(repeat)


def _findable(function: Callable[..., Any], name: str, what: str) -> Code:
    file = getattr(inspect.unwrap(function), "__globals__", {}).get("__file__")
    if not file or not getattr(function, "__qualname__", "").isidentifier():
        raise UsageError(
            "crashtest_code_not_importable",
            f"each trial imports {what} in a new process, so it must be a function at the top "
            f"level of a file, which {function!r:.80} is not",
        )
    return Code(name, function.__module__, os.path.abspath(file))
