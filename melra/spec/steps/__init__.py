"""The short form of a definition, `steps:`. It is only ever expanded to the long one, `nodes:`."""

from melra.spec.steps.expansion import Expansion, expand

__all__ = ["Expansion", "expand"]
