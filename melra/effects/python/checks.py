"""Giving a mutation's check the call that it is to look for."""

import inspect
from collections.abc import Callable

from melra.core.values import CallShape
from melra.effects.python.signature import Given, Signature
from melra.functions import Function, is_decorated


def arguments_for(
    check: Function,
    step: Signature,
    copies: Callable[[CallShape | None], Given],
    shape: CallShape | None,
) -> Given:
    """As the step was given them: a decorator may pick an account by a keyword, or add a client."""
    if shape is None:
        return copies(None)
    args, kwargs = copies(shape)
    own, defaults = inspect.signature(check), step.defaults_left_out(len(args), kwargs)
    has_other_names = not {*kwargs, *defaults} <= own.parameters.keys()
    if has_other_names and not (step.is_decorated and is_decorated(check)):
        in_full = copies(None)
        if _takes(own, in_full):
            return in_full
    for name, parameter in list(own.parameters.items())[len(args) :]:
        # The step's default is what took effect, whatever the check's own may be.
        if name in defaults and repr(parameter.default) != repr(defaults[name]):
            kwargs[name] = defaults[name]
    return args, kwargs


def _takes(signature: inspect.Signature, given: Given) -> bool:
    try:
        signature.bind(*given[0], **given[1])
    except TypeError:
        return False
    return True
