"""Loading a user's code: `--app`, and `pipeline.py:name` in place of a definition."""

import atexit
import gc
import importlib
import importlib.util
import os
import sys
from pathlib import Path
from traceback import extract_tb
from types import ModuleType
from typing import TYPE_CHECKING

from melra.errors import ConfigurationError, MelraError

if TYPE_CHECKING:
    from melra.effects.python.declaration import Declared


def load(app: str) -> ModuleType:
    """A file is imported under its own name with its folder on the path, as a script's would be."""
    # The command skips the last garbage collection, which the user's finalisers may need.
    atexit.unregister(gc.freeze)
    app = split(Path(app))[0] if ":" in Path(app).name and is_program(Path(app)) else app
    is_file = names_a_file(app)
    if is_file and not os.path.isfile(app):
        raise ConfigurationError("app_not_found", f"{app} is not a file; check the path")
    folder = os.path.dirname(os.path.abspath(app)) if is_file else os.getcwd()
    if folder not in sys.path:
        sys.path.insert(0, folder)
    try:
        return _load_file(os.path.abspath(app)) if is_file else importlib.import_module(app)
    except (Exception, SystemExit) as error:
        frames = [frame for frame in extract_tb(error.__traceback__) if _is_users(frame.filename)]
        where = f" at {frames[-1].filename}:{frames[-1].lineno}" if frames else ""
        what = str(error) if isinstance(error, MelraError) else f"{type(error).__name__}: {error}"
        remedy = 'Mend it, and keep code that runs things under `if __name__ == "__main__":`'
        if isinstance(error, SyntaxError | ModuleNotFoundError):
            remedy = "Mend that"
        elif isinstance(error, ImportError) and "relative import" in str(error):
            remedy = "It is part of a package, so name it as a module, as in shop.flows"
        raise ConfigurationError(
            "app_invalid", f"importing {app} failed{where}: {what}. {remedy}"
        ) from None


def named_workflow(reference: Path) -> "Declared":
    """The workflow that `FILE.py:name` or `module:name` means."""
    from melra.pipeline.callables import Workflow
    from melra.pipeline.decorators import declaration_of, is_wrapped_workflow

    app, name = split(reference)
    names = vars(load(app))
    if is_wrapped_workflow(names.get(name)):
        return declaration_of(names[name])  # which says what is wrong with that
    members = {key: each for key, each in names.items() if isinstance(each, Workflow)}
    by_name = {declaration_of(each).name: each for each in members.values()} | members
    if name not in by_name:
        known = ", ".join(f"{app}:{each}" for each in members) or "it has none"
        raise ConfigurationError("workflow_not_found", f"name a workflow of {app}: {known}")
    return declaration_of(by_name[name])


def split(reference: Path) -> tuple[str, str]:
    """The file or module, and the name in it."""
    app, _, name = str(reference).rpartition(":")
    return (str(reference), "") if _is_bare(reference) else (app, name)


def names_a_file(app: str) -> bool:
    return app.endswith(".py") or os.sep in app


def is_program(reference: Path) -> bool:
    names_one = ":" in reference.name and reference.suffix != ".json"
    return _is_bare(reference) or (names_one and not os.path.exists(reference))


def _is_bare(reference: Path) -> bool:
    return reference.suffix == ".py"


def _load_file(path: str) -> ModuleType:
    # A second copy would lack whatever was done to the first, such as putting fakes in place.
    for known in list(sys.modules.values()):
        if isinstance(known, ModuleType) and _is_from(known, path):
            return known
    name = Path(path).stem
    if name in sys.modules:
        name = f"melra_app_{name}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError("its name must end in .py")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _is_from(module: ModuleType, path: str) -> bool:
    file = vars(module).get("__file__")
    is_alike = isinstance(file, str) and os.path.basename(file) == os.path.basename(path)
    return (
        is_alike
        and module.__name__ != "__main__"
        and os.path.realpath(str(file)) == os.path.realpath(path)
    )


def _is_users(filename: str) -> bool:
    return not filename.startswith(("<", str(Path(__file__).parents[1]), *importlib.__path__))
