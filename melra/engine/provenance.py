"""Whose code and folder a stream comes from, so that no other project's stands in for them.

Names are not enough, since many files have a `main`. A file counts as the recorded one only on
evidence, and otherwise a person must say that it has moved.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b
from pathlib import Path
from shlex import join
from typing import TYPE_CHECKING

from msgspec.structs import replace

from melra.core.state import State
from melra.core.values import Source
from melra.effects.python.functions import REGISTERED
from melra.engine import lazy
from melra.engine.runtime import Runtime
from melra.errors import Conflict, Refused, UsageError

if TYPE_CHECKING:
    from melra.evidence.predicates import Predicate
    from melra.spec.request import Request

_INSTALLED = ("site-packages", "dist-packages")


def located(source: Source, path: str) -> Source:
    """The same code, as declared by the file at `path`."""
    project, digest = _identify(path)
    return replace(source, path=path, project=project, digest=digest)


def sources_of(predicates: "Iterable[Predicate]", request: "Request | None" = None) -> list[Source]:
    """Of the step and the verifiers that these name."""
    named = [Source("verifier", p.verifier, "") for p in predicates if isinstance(p, lazy.Custom)]
    if request and request.operation.kind == "python":
        named.append(Source("step", request.operation.function, ""))
    return [located(each, path) for each in named if (path := _loaded_file(each))]


def is_own(runtime: Runtime, state: State, recorded: Source, path: str) -> bool:
    """Whether the file at `path` is the one that the stream was begun with."""
    project, digest = _identify(path)
    if project and recorded.project and _name_of(project) != _name_of(recorded.project):
        return False  # In two containers, both may be /app/main.py.
    if path == recorded.path or os.path.realpath(path) == os.path.realpath(recorded.path):
        return bool(project) or not recorded.project or digest == recorded.digest
    # In the default home, a second checkout of a project is not a release of the first.
    if project and project == recorded.project and runtime.settings.is_store_chosen:
        return True
    # A copy beside the original may be another project. One that has taken its place is not.
    has_replaced_it = state.host != runtime.journal.host or not os.path.exists(recorded.path)
    return has_replaced_it and bool(digest) and digest == recorded.digest


def refuse_other_code(runtime: Runtime, state: State) -> None:
    """Raises if a step or a verifier of the stream's is, in this process, another file's."""
    for recorded in state.sources:
        if (path := _loaded_file(recorded)) and not is_own(runtime, state, recorded, path):
            raise OtherCode(state, recorded, path)


class OtherCode(UsageError):
    """Code of the right name is loaded, but from another file."""

    def __init__(self, state: State, recorded: Source, path: str) -> None:
        self.advice = _if_code_moved(state, recorded, path)
        code = f"the {recorded.kind} {recorded.name} of {recorded.path}"
        self._facts = f"{state.id} was begun with {code}, not with that of {path}"
        super().__init__("code_not_loaded", f"{self._facts}. {self.advice}")

    def as_conflict(self) -> Conflict:
        """For whoever meant to begin a run under that id."""
        message = f"run {self._facts}. For other work, choose another id. {self.advice}"
        return Conflict("workflow_id_conflict", message)


def begun_in_other_folder(state: State, root: str) -> Conflict:
    return Conflict(
        "workflow_id_conflict",
        f"run {state.id} was begun in {state.workspace}, not in {root}. For other work, choose "
        f"another id; to continue it there, resume it. {_if_moved(state.workspace, root)}",
    )


def workspace_is_gone(runtime: Runtime, state: State) -> Refused:
    root = os.path.abspath(runtime.settings.workspace or ".")
    return Refused(
        "workspace_missing",
        f"the workspace of {state.id}, {state.workspace}, is gone, so nothing more was started. "
        f"Put it back. {_if_moved(state.workspace, root)}",
    )


def _if_code_moved(state: State, recorded: Source, path: str) -> str:
    """Names the highest folders that differ, so that one command moves the whole project."""
    old, new = Path(recorded.path), Path(path)
    while old.name == new.name and str(old) != state.workspace:
        if old.parent.is_relative_to(new.parent) or new.parent.is_relative_to(old.parent):
            break
        old, new = old.parent, new.parent
    # A file that is still there keeps whatever else it declares.
    only = ["--name", recorded.name] if old.is_file() else []
    return _if_moved(str(old), str(new), *only)


def _if_moved(*arguments: str) -> str:
    command = join(["melra", "workflow", "move", *arguments])
    return f"Only if it is the same project, moved or newly released, run: {command}"


def _loaded_file(source: Source) -> str | None:
    if source.kind == "verifier":
        return lazy.verifier_file(source.name)
    files = REGISTERED.by_file(source.name) if source.kind == "step" else {}
    return next(iter(files)) if len(files) == 1 else None


@lru_cache(maxsize=1024)
def _identify(path: str) -> tuple[str, bytes]:
    """Its place in its project, and a digest of its content."""
    try:
        digest = blake2b(Path(path).read_bytes(), digest_size=16).digest()
    except OSError:
        return "", b""
    return next(_places(Path(path)), ""), digest


def _places(file: Path) -> Iterator[str]:
    """As `name:relative/path`, under each pyproject.toml above it, nearest first."""
    for folder in file.parents:
        if folder.name in _INSTALLED:
            yield f"{(place := file.relative_to(folder)).parts[0]}:{place}"
        elif os.path.isfile(manifest := folder / "pyproject.toml"):
            import tomllib

            with suppress(OSError, ValueError, KeyError, TypeError):
                name = tomllib.loads(manifest.read_text("utf-8-sig"))["project"]["name"]
                yield f"{name}:{file.relative_to(folder)}"


def _name_of(project: str) -> str:
    return project.partition(":")[0]
