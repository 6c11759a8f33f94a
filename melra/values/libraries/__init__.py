"""Values of other libraries' classes.

A class is recognised by its name, so a library is imported only to rebuild one of its values.
"""

from functools import lru_cache
from importlib import import_module

from melra.values.libraries import arrays, fields, frames
from melra.values.libraries.form import Form

BY_TAG = {form.tag: form for form in (*fields.FORMS, *arrays.FORMS, *frames.FORMS)}


def package_of(kind: type) -> str:
    return kind.__module__.partition(".")[0]


_BY_BASE = {
    (form.module.partition(".")[0], name): form for form in BY_TAG.values() for name in form.bases
}


@lru_cache(maxsize=1024)
def form_of(kind: type) -> Form | None:
    for base in kind.__mro__:
        if form := _BY_BASE.get((package_of(base), base.__name__)):
            return form if form.takes_subclasses or package_of(kind) == package_of(base) else None
    return None


def own_class(form: Form, name: str) -> type | None:
    """The library's class of that name, if it is of that family."""
    kind = getattr(import_module(form.module), name, None)
    return kind if isinstance(kind, type) and form_of(kind) is form else None
