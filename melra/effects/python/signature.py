"""A function's parameters and result, as the log stores them."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from typing import Any

from melra.core.values import CallShape
from melra.errors import UsageError
from melra.functions import is_decorated
from melra.values import annotations, codec, outside
from melra.values.classes import Classes
from melra.values.factories import Noting

Arguments = dict[str, codec.Tree]  # by parameter name
Given = tuple[tuple[Any, ...], dict[str, Any]]

_RESULT = "return"
_COMPOUND = frozenset({list, dict})  # Any other tree is its own value.
# In the record of a call that fits only its decorator, the arguments that were given by position.
_POSITIONAL = "*args"


def shape_of(args: Sequence[Any], kwargs: Mapping[str, Any]) -> CallShape:
    return CallShape(len(args), tuple(kwargs))


class Signature:
    """`label` names the call in errors, as in `charge#1`.

    A decorator may add or take arguments, so behind one the parameters only name what they can.
    """

    def __init__(self, function: Callable[..., Any], undoes: "Signature | None" = None) -> None:
        self._function = function
        self._undoes = undoes
        self._signature = inspect.signature(function)
        self.is_decorated = is_decorated(function)
        # `inspect` binds slowly, and most calls give each of a few plain parameters in order.
        parameters = self._signature.parameters
        is_plain = all(each.kind is each.POSITIONAL_OR_KEYWORD for each in parameters.values())
        self._plain_names = tuple(parameters) if is_plain else None
        self._kinds = {name: each.kind for name, each in parameters.items()}
        self._places = lru_cache(maxsize=64)(partial(_places, self._signature))

    def encode(self, args: Sequence[Any], kwargs: Mapping[str, Any], label: str) -> Arguments:
        if (names := self._plain_names) is not None and len(names) == len(args) and not kwargs:
            if all(map(codec.is_its_own_tree, args)):
                return dict(zip(names, args, strict=True))
            return {name: self._encode(name, args[at], label) for at, name in enumerate(names)}
        if (given := self._bind(args, kwargs, label)) is None:
            unnamed = {_POSITIONAL: tuple(args), **kwargs}
            return {name: self._encode(name, value, label) for name, value in unnamed.items()}
        return self._encode_bound(given, label)

    def _encode_bound(self, given: Mapping[str, Any], label: str) -> Arguments:
        arguments = {}
        for name in self._kinds:
            if name in given:
                is_a_tree = codec.is_its_own_tree(value := given[name])
                arguments[name] = value if is_a_tree else self._encode(name, value, label)
            elif name in self._defaults:
                arguments[name] = self._defaults[name]
        return arguments

    def decode(self, arguments: Arguments, label: str, shape: CallShape | None = None) -> Given:
        """Fresh copies, as `args` and `kwargs`: as `shape` gave them, or else in full."""
        if shape is None and tuple(arguments) == self._plain_names:
            if _COMPOUND.isdisjoint(map(type, arguments.values())):
                return tuple(arguments.values()), {}
            return tuple([self.decode_argument(*each, label) for each in arguments.items()]), {}
        fits_only_its_decorator = self.is_decorated and _POSITIONAL in arguments
        unknown = [name for name in arguments if name not in self._signature.parameters]
        if unknown and not fits_only_its_decorator:
            message = f"{label} was recorded with an argument {unknown[0]}; put that parameter back"
            raise UsageError("value_unreadable", message)
        values = {name: self.decode_argument(name, tree, label) for name, tree in arguments.items()}
        if fits_only_its_decorator:
            return values.pop(_POSITIONAL), values
        bound = self._signature.bind_partial()
        bound.arguments.update(values)
        bound.apply_defaults()
        if shape is None:
            return bound.args, bound.kwargs
        return self._reshape(bound, arguments, shape)

    def defaults_left_out(self, positional: int, keywords: Collection[str]) -> dict[str, Any]:
        return {
            name: each.default
            for at, (name, each) in enumerate(self._signature.parameters.items())
            if each.default is not each.empty and name not in keywords
            if at >= positional or each.kind is each.KEYWORD_ONLY
        }

    def unsure_defaults(self, shape: CallShape) -> tuple[str, ...]:
        """A decorator that adds an argument in front shifts a given one onto each of these."""
        if not (self.is_decorated and shape.positional):
            return ()
        parameters = self._signature.parameters
        left_out = self.defaults_left_out(shape.positional, shape.keywords)
        return tuple(n for n in left_out if parameters[n].kind != inspect.Parameter.KEYWORD_ONLY)

    def _reshape(
        self, bound: inspect.BoundArguments, recorded: Arguments, shape: CallShape
    ) -> Given:
        args = bound.args[: shape.positional]
        placed = self._signature.bind_partial(*args).arguments
        named = {**bound.arguments, **bound.kwargs}
        # The code may have changed since: a recorded value stands, even if it was a default then.
        changed = [
            name
            for name, parameter in self._signature.parameters.items()
            if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
            if name in recorded and not self._is_default(name, recorded[name])
        ]
        wanted = (*shape.keywords, *changed)
        return args, {n: named[n] for n in wanted if n not in placed or n in bound.kwargs}

    def difference(self, recorded: Arguments, current: Arguments) -> str | None:
        """The first argument that differs. A new parameter at its default does not."""
        for name in {**recorded, **current}:
            if name not in current or name not in recorded:
                if name not in current or not self._is_default(name, current[name]):
                    return name
            elif not self._same(name, recorded[name], current[name]):
                return name
        return None

    def encode_result(self, value: Any, label: str) -> codec.Tree:
        return value if codec.is_its_own_tree(value) else self._encode(_RESULT, value, label)

    def decode_result(self, tree: codec.Tree, label: str, *, typed_by_hand: bool = False) -> Any:
        if typed_by_hand:
            what = f"the result given for {label}"
            tree = self.encode_result(outside.from_tree(tree, self.result_annotation, what), label)
        return self.decode_argument(_RESULT, tree, label) if type(tree) in _COMPOUND else tree

    def from_json(self, args: Sequence[Any], kwargs: Mapping[str, Any], label: str) -> Arguments:
        return self._convert(args, kwargs, outside.from_json, label)

    def from_trees(self, args: Sequence[Any], kwargs: Mapping[str, Any], label: str) -> Arguments:
        """For values that were stored by a caller who did not have the annotations."""
        return self._convert(args, kwargs, outside.from_tree, label)

    def from_text(self, texts: Mapping[str, str], label: str) -> Arguments:
        named, args = dict(texts), []
        for name, parameter in self._signature.parameters.items():
            if parameter.kind is not parameter.POSITIONAL_ONLY or name not in named:
                break
            args.append(named.pop(name))
        return self._convert(args, named, outside.from_text, label)

    @property
    def first_parameter(self) -> str:
        return next(iter(self._signature.parameters))

    @property
    def result_annotation(self) -> Any:
        return self._annotations[_RESULT]

    def _convert(
        self,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        convert: Callable[[Any, Any, str], Any],
        label: str,
    ) -> Arguments:
        if (given := self._bind(args, kwargs, label)) is None:
            # A value from outside needs a parameter's annotation, which only its name can find.
            if args or not kwargs.keys() <= self._signature.parameters.keys():
                names = ", ".join(self._signature.parameters)
                raise _mismatch(label, f"give each argument by its name, from: {names}")
            named = {
                k: convert(v, self._annotations[k], _what(k, label)) for k, v in kwargs.items()
            }
            return self.encode((), named, label)
        for name, value in given.items():
            kind, annotation = self._kinds[name], self._annotations[name]
            what = _what(name, label)
            if kind is inspect.Parameter.VAR_POSITIONAL:
                value = tuple(convert(item, annotation, what) for item in value)
            elif kind is inspect.Parameter.VAR_KEYWORD:
                value = {k: convert(v, annotation, _what(k, label)) for k, v in value.items()}
            else:
                value = convert(value, annotation, what)
            given[name] = value
        return self._encode_bound(given, label)

    def _bind(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], label: str
    ) -> dict[str, Any] | None:
        """By parameter. None if they fit only its decorator."""
        try:
            places = self._places(len(args), *kwargs)
        except TypeError as error:
            with suppress(TypeError, ValueError):
                if self.is_decorated:
                    inspect.signature(self._function, follow_wrapped=False).bind(*args, **kwargs)
                    return None
            raise _mismatch(label, self._misfit(error, kwargs)) from None
        given: dict[str, Any] = {}
        for name, place in places.items():
            if type(place) is int:
                given[name] = args[place]
            elif type(place) is str:
                given[name] = kwargs[place]
            elif type(place) is tuple:
                given[name] = tuple(args[place[0] :])
            else:
                given[name] = {key: kwargs[key] for key in place}
        return given

    def _misfit(self, error: TypeError, kwargs: Mapping[str, Any]) -> str:
        names = self._signature.parameters
        try:
            # A misspelt name says more than that the right one is missing.
            self._signature.bind_partial(**kwargs)
        except TypeError as misnamed:
            error = misnamed
        return f"{error}; it takes {', '.join(names) or 'no arguments'}"

    def _encode(self, name: str, value: Any, label: str) -> codec.Tree:
        return codec.encode(value, self._classes[name], _what(name, label))

    def decode_argument(self, name: str, tree: codec.Tree, label: str) -> Any:
        return codec.decode(tree, self._classes[name], _what(name, label))

    def _is_default(self, name: str, tree: codec.Tree) -> bool:
        return name in self._defaults and self._same(name, self._defaults[name], tree)

    def _same(self, name: str, recorded: codec.Tree, current: codec.Tree) -> bool:
        if codec.canonical(recorded) == codec.canonical(current):
            return True
        # A class may have gained a field with a default, or a dict may be in another order.
        with suppress(UsageError):
            with Noting() as filled:
                refreshed = self._encode(name, self.decode_argument(name, recorded, ""), "")
            then, now = (codec.comparable(tree, filled) for tree in (refreshed, current))
            return codec.canonical(then) == codec.canonical(now)
        return False

    @cached_property
    def _defaults(self) -> Arguments:
        """They are recorded, so that an approval covers them. One that cannot be is left out."""
        defaults = {}
        for name, parameter in self._signature.parameters.items():
            if parameter.default is not parameter.empty:
                with suppress(UsageError):
                    defaults[name] = self._encode(name, parameter.default, "")
        return defaults

    @cached_property
    def _classes(self) -> Mapping[str, Classes]:
        if self.is_decorated:
            # A decorator that adds an argument in front shifts the others to other parameters.
            of_any = Classes(*self._annotations.values())
            return defaultdict(lambda: of_any, {_RESULT: Classes(self.result_annotation)})
        return {name: Classes(annotation) for name, annotation in self._annotations.items()}

    @cached_property
    def _annotations(self) -> dict[str, Any]:
        # Resolved at the first call, when names further down the module exist.
        written = {name: each.annotation for name, each in self._signature.parameters.items()}
        written[_RESULT] = self._signature.return_annotation
        resolved = {name: self._resolve(annotation) for name, annotation in written.items()}
        if self._undoes:
            # An undo is given a step's result, and is often a lambda with no annotations.
            resolved[next(iter(resolved))] = self._undoes.result_annotation
        return resolved

    def _resolve(self, annotation: Any) -> Any:
        if annotation is inspect.Parameter.empty:
            return Any
        return annotations.of_function(self._function, annotation)


def _places(signature: inspect.Signature, positional: int, /, *keywords: str) -> dict[str, Any]:
    """For each parameter, the positions or the keywords that any such call gives it."""
    return signature.bind(*range(positional), **{key: key for key in keywords}).arguments


class ArgumentsMismatch(UsageError, TypeError):
    """As Python's own error for a call that does not fit its function."""


def _mismatch(label: str, why: str) -> ArgumentsMismatch:
    return ArgumentsMismatch("arguments_invalid", f"{label}: {why}")


def _what(name: str, label: str) -> str:
    return f"the result of {label}" if name == _RESULT else f"argument {name} of {label}"
