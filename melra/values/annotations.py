"""Annotations that were written as text, as under `from __future__ import annotations`."""

import ast
import inspect
import linecache
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from types import GenericAlias
from typing import Any, NoReturn, get_type_hints


class Unresolved(type):
    """Each of these classes stands for a name that is not defined. No value is converted to it."""

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return unresolved(f"{cls.__name__}.{name}")

    def __getitem__(cls, parameters: Any) -> Any:
        return GenericAlias(cls, parameters)

    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_plain_validator_function(cls.refuse)

    def refuse(cls, value: Any) -> NoReturn:
        raise NameError(
            f"{cls.__name__} is not defined when the program runs; define or import it at the top "
            "of the module, and not only for type checkers"
        )


def unresolved(name: str) -> Unresolved:
    return Unresolved(name, (), {})


def of_function(function: Callable[..., Any], annotation: Any) -> Any:
    """Resolves one of the function's annotations."""
    inner: Any = inspect.unwrap(function)
    while isinstance(inner, partial):
        inner = inspect.unwrap(inner.func)
    if not inspect.isroutine(inner):
        inner = inspect.unwrap(type(inner).__call__)
    names = _type_parameters(inner)
    if cells := getattr(inner, "__closure__", None):
        for name, cell in zip(inner.__code__.co_freevars, cells, strict=True):
            with suppress(ValueError):  # it has not been assigned yet
                names[name] = cell.cell_contents
    return _resolve(annotation, getattr(inner, "__globals__", {}), names)


def of_class(kind: type) -> list[Any]:
    """Those of its attributes, inherited ones included."""
    resolved = []
    for base in kind.__mro__:
        module = getattr(sys.modules.get(base.__module__), "__dict__", {})
        nested = {name: each for name, each in vars(base).items() if isinstance(each, type)}
        names = {base.__name__: base, **_type_parameters(base), **nested}
        resolved += [_resolve(each, module, names) for each in _written(base)]
    return resolved


def in_fields(name: str, classes: Iterable[type]) -> Any:
    """What an undefined name stands for in the fields of these classes, if they can only agree."""
    modules = {base.__module__ for kind in classes for base in kind.__mro__ if _written(base)}
    if len(modules) != 1:
        return unresolved(name)
    return _for_type_checkers(name, getattr(sys.modules.get(modules.pop()), "__dict__", {}))


def _written(kind: type) -> list[Any]:
    try:
        return list(inspect.get_annotations(kind).values())
    except (NameError, ValueError):
        return []


def _type_parameters(owner: Any) -> dict[str, Any]:
    parameters = getattr(owner, "__type_params__", ())
    return {each.__name__: each for each in parameters} if isinstance(parameters, tuple) else {}


def _resolve(annotation: Any, module: dict[str, Any], names: dict[str, Any]) -> Any:
    holder, names = type("Holder", (), {"__annotations__": {"it": annotation}}), dict(names)
    while True:
        try:
            return get_type_hints(holder, module, names, include_extras=True)["it"]
        except NameError as missing:
            if missing.name is None or missing.name in names:
                return unresolved(str(annotation))
            names[missing.name] = _for_type_checkers(missing.name, module)
        except Exception:
            return unresolved(str(annotation))


def _for_type_checkers(name: str, module: dict[str, Any]) -> Any:
    """Only the standard library is imported: importing other code could run a program twice."""
    imports = _imports_for_type_checkers("".join(linecache.getlines(module.get("__file__") or "")))
    found: dict[str, Any] = {}
    if len(statements := imports.get(name, [])) == 1 and statements[0]:
        with suppress(ImportError):
            exec(statements[0], found)
    return found[name] if name in found else unresolved(name)


@lru_cache(maxsize=64)
def _imports_for_type_checkers(source: str) -> dict[str, list[str | None]]:
    """The statements that import each name. None for one that is not of the standard library."""
    found: dict[str, list[str | None]] = {}
    with suppress(SyntaxError, ValueError):  # the file has changed since it was imported
        for block in ast.parse(source).body:
            if isinstance(block, ast.If) and ast.unparse(block.test).endswith("TYPE_CHECKING"):
                for name, statement in (each for part in block.body for each in _imports(part)):
                    found.setdefault(name, []).append(statement)
    return found


def _imports(block: ast.stmt) -> Iterator[tuple[str, str | None]]:
    for node in ast.walk(block):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            module, statement = alias.name, f"import {ast.unparse(alias)}"
            if isinstance(node, ast.ImportFrom):
                module = "." * node.level + (node.module or "")
                statement = f"from {module} {statement}"
            is_standard = module.partition(".")[0] in sys.stdlib_module_names
            yield alias.asname or alias.name.partition(".")[0], statement if is_standard else None
