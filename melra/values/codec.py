"""From a value to its tree, and back."""

import base64
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum
from typing import Any, NamedTuple

from msgspec import json

from melra.errors import UsageError
from melra.evidence.inexact import Guarded
from melra.values import factories, libraries, scalars
from melra.values.classes import Classes
from melra.values.digits import Written
from melra.values.libraries.fields import MASK, SECRET
from melra.values.libraries.form import Form
from melra.values.objects import is_rebuildable, put_together, take_apart

Tree = Any

MAX_VALUE_BYTES = 64 * 1024 * 1024
MAX_DEPTH = 50
_SLACK_BYTES = 1024  # so that a string of exactly the limit fits
TAG, CONTENT, SHOWN = "$", "v", "shown"
# From reading what only looks like a tree: a person's JSON may have a `$` of its own.
MISSHAPEN = (UsageError, AttributeError, LookupError, TypeError, ValueError)
_SUBCLASS = "subclass"  # marks a user's subclass of a library's class
_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_EXACT_INTEGERS = range(-(2**63), 2**63)

NO_CLASSES = Classes()
ANY_CLASS = Classes(accepts_any=True)


class Stored(NamedTuple):
    """A value that has been encoded already."""

    tree: Tree


class _Refusal(Exception):
    def __init__(self, why: str) -> None:
        self.why = why
        self.path = ""


def encode(value: Any, classes: Classes, what: str) -> Tree:
    """`what` names the value in an error, as in "argument order of charge#1"."""
    try:
        return _Encoder(classes).tree(value, 0)
    except _Refusal as refusal:
        where = f" at {refusal.path[:200]}" if refusal.path else ""
        message = f"{what} cannot be stored{where}: {refusal.why}"
        raise UsageError("value_unstorable", message) from None


def decode(tree: Tree, classes: Classes | None, what: str) -> Any:
    """With no `classes`, an object comes back as a dict of its fields, for showing."""
    try:
        return _decode(tree, classes)
    except _Refusal as refusal:
        raise UsageError("value_unreadable", f"{what} cannot be rebuilt: {refusal.why}") from None


def is_its_own_tree(value: Any) -> bool:
    """True of most arguments and results, which then need no encoder."""
    if (kind := type(value)) is str:
        return len(value) <= MAX_VALUE_BYTES and value.isascii()
    return value is None or kind is bool or (kind is int and value in _EXACT_INTEGERS)


def canonical(tree: Tree) -> bytes:
    """Equal for equal values, and never for `1`, `1.0` and `True`."""
    return json.encode(tree, order="deterministic")


def comparable(tree: Tree, ignored: factories.Filled) -> Tree:
    """The tree without those fields, and without the order of a dict's pairs."""
    if isinstance(tree, list):
        return [comparable(item, ignored) for item in tree]
    if not isinstance(tree, dict):
        return tree
    inner = {key: comparable(item, ignored) for key, item in tree.items()}
    if (tag := tree.get(TAG)) in ("dict", "set", "frozenset"):
        inner[CONTENT].sort(key=canonical)
    elif tag == "object":
        inner[CONTENT] = {
            k: v for k, v in inner[CONTENT].items() if (tree["class"], k) not in ignored
        }
    return inner


def is_plain(tree: Tree) -> bool:
    """Whether it is ordinary JSON, such as a person would type."""
    if isinstance(tree, dict):
        return TAG not in tree and all(map(is_plain, tree.values()))
    return not isinstance(tree, list) or all(map(is_plain, tree))


def masked(tree: Tree) -> Tree:
    """The tree without the values of its secrets."""
    if isinstance(tree, list):
        return [masked(item) for item in tree]
    if not isinstance(tree, dict):
        return tree
    if tree.get(TAG) == SECRET:
        return {**tree, CONTENT: MASK}
    return {key: masked(item) for key, item in tree.items()}


class _Encoder:
    def __init__(self, classes: Classes) -> None:
        self._classes = classes
        self._bytes_left = MAX_VALUE_BYTES + _SLACK_BYTES

    def tree(self, value: Any, depth: int) -> Tree:
        # Exact types only: a subclass would come back as something else.
        kind = type(value)
        self._spend(len(value) if kind is str or kind is bytes else 8)
        if value is None or kind is bool:
            return value
        if kind is str:
            return value if value.isascii() else self._text(value)
        if kind is int:
            return value if value in _EXACT_INTEGERS else self._spelled("int", hex(value))
        if kind is float:
            return value if math.isfinite(value) else _tagged("float", repr(value))
        if kind is bytes:
            return _tagged("bytes", base64.b64encode(value).decode())
        if depth >= MAX_DEPTH:
            raise _Refusal(f"it contains itself, or is nested more than {MAX_DEPTH} deep")
        return self._compound(value, kind, depth + 1)

    def _compound(self, value: Any, kind: type, depth: int) -> Tree:
        if kind is list or kind is tuple:
            items = [self._part(item, depth, index) for index, item in enumerate(value)]
            return items if kind is list else _tagged("tuple", items)
        if kind is dict:
            return self._dict(value, depth)
        if kind is set or kind is frozenset:
            # A set's own order changes from one process to the next.
            items = sorted((self.tree(item, depth) for item in value), key=canonical)
            return _tagged(kind.__name__, items)
        if kind is Stored:
            return value.tree
        if kind is Written:
            return self.tree(float(value), depth)
        if codec := scalars.BY_TYPE.get(kind):
            return _tagged(codec.tag, self.tree(_content(codec.encode, value), depth))
        if form := libraries.form_of(kind):
            return self._of_library(value, kind, form, depth)
        return self._object(value, kind, depth)

    def _of_library(self, value: Any, kind: type, form: Form, depth: int) -> Tree:
        content = self.tree(_content(form.encode, value), depth)
        tree = {TAG: form.tag, "class": kind.__name__, CONTENT: content}
        if libraries.own_class(form, kind.__name__) is kind:
            return tree
        self._require_annotated(kind)
        return {**tree, _SUBCLASS: True}

    def _dict(self, value: dict[Any, Any], depth: int) -> Tree:
        if all(type(key) is str and key.isprintable() for key in value) and TAG not in value:
            self._spend(sum(map(len, value)))
            return {key: self._part(item, depth, key) for key, item in value.items()}
        pairs = [[self.tree(k, depth), self._part(v, depth, k)] for k, v in value.items()]
        return _tagged("dict", pairs)

    def _object(self, value: Any, kind: type, depth: int) -> Tree:
        if isinstance(value, Guarded):
            value.refuse()
        name = kind.__name__
        remedy = f"use plain data, or call melra.register_codec({name}, encode, decode)"
        if not is_rebuildable(kind):
            remedy = "make a list of it" if isinstance(value, Iterator) else remedy
            raise _Refusal(f"it is a {kind.__module__}.{name}; {remedy}")
        self._require_annotated(kind)
        try:
            # Tried now, so that nothing is recorded which could never be read.
            put_together(kind, fields := take_apart(value))
        except Exception as error:
            raise _Refusal(f"this {name} could not be rebuilt ({error!r}); {remedy}") from None
        tree = {TAG: "object", "class": name, CONTENT: self._dict(fields, depth)}
        if isinstance(value, Enum):
            # It is rebuilt by its name, but JSON knows it by its value.
            tree[SHOWN] = value.name
            with suppress(_Refusal):
                tree[SHOWN] = _Encoder(NO_CLASSES).tree(value.value, depth)
        return tree

    def _require_annotated(self, kind: type) -> None:
        if self._classes.rebuilds(kind):
            return
        if other := self._classes.find(kind.__name__):
            raise _Refusal(
                f"it is a {kind.__module__}.{kind.__qualname__}, but its annotation leads to "
                f"another class of that name, {other.__module__}.{other.__qualname__}; "
                "rename one of them"
            )
        raise _not_annotated(kind.__name__)

    def _part(self, value: Any, depth: int, key: Any) -> Tree:
        try:
            return self.tree(value, depth)
        except _Refusal as refusal:
            refusal.path = f"[{key!r}]{refusal.path}"
            raise

    def _text(self, value: str) -> Tree:
        try:
            self._spend(len(value.encode()) - len(value))
        except UnicodeEncodeError:
            return _tagged("str", base64.b64encode(value.encode(errors="surrogatepass")).decode())
        return value

    def _spelled(self, tag: str, text: str) -> Tree:
        self._spend(len(text) // 2)
        return _tagged(tag, text)

    def _spend(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            limit = f"{MAX_VALUE_BYTES >> 20} MiB"
            raise _Refusal(f"it is over {limit}; keep it in a file, and pass that file's path")


def _content(encode: Callable[[Any], Any], value: Any) -> Any:
    try:
        return encode(value)
    except Exception as error:
        raise _Refusal(f"a {type(value).__name__} could not be encoded: {error}") from None


def _not_annotated(name: str) -> _Refusal:
    return _Refusal(
        f"its annotation does not name its class, {name}; add that, with {name} defined or "
        "imported at the top of the module, and not only for type checkers"
    )


def _tagged(tag: str, content: Tree) -> Tree:
    return {TAG: tag, CONTENT: content}


def _decode(tree: Tree, classes: Classes | None) -> Any:
    if type(tree) is list:
        return [_decode(item, classes) for item in tree]
    if type(tree) is not dict:
        return tree
    if TAG not in tree:
        return {key: _decode(item, classes) for key, item in tree.items()}
    try:
        return _decode_tagged(tree, classes)
    except _Refusal:
        raise
    except Exception as error:
        name = tree.get("class", tree[TAG])
        raise _Refusal(f"{name} no longer fits what was recorded: {error}") from None


def _decode_tagged(tree: dict[str, Any], classes: Classes | None) -> Any:
    tag = tree[TAG]
    if tag in scalars.SPELLED_OUT:
        return scalars.SPELLED_OUT[tag](tree[CONTENT])
    content = _decode(tree[CONTENT], classes)
    if tag in _COLLECTIONS or tag == "dict":
        try:
            return _COLLECTIONS.get(tag, dict)(content)
        except TypeError:
            if classes is None:
                return content  # objects that are shown as dicts cannot be keys
            raise
    if codec := scalars.BY_TAG.get(tag):
        return codec.decode(content)
    form = libraries.BY_TAG.get(tag)
    if form and _SUBCLASS not in tree:
        return form.decode(_own_class(form, tree["class"]), content)
    if classes is None:
        return form.show(content) if form else content
    if tag != "object" and not form:
        raise _Refusal(f"it needs the {tag}; call melra.register_codec for it first")
    if (kind := classes.find(tree["class"])) is None:
        raise _Refusal(
            f"it was recorded as the class {tree['class']}, which its annotation does not name. If "
            "that class was renamed, give it its old name; otherwise name it in the annotation"
        )
    if form:
        return form.decode(kind, content)
    factories.note((kind,), content)
    return put_together(kind, content)


def _own_class(form: Form, name: str) -> type:
    try:
        if kind := libraries.own_class(form, name):
            return kind
    except ImportError as error:
        raise _Refusal(f"a {name} needs {form.module} ({error}); install that here") from None
    raise _Refusal(f"{form.module} has no {name}; install the version that recorded it")
