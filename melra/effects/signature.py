"""Which optional fields go with an action, for a kind whose actions share one model."""

from collections.abc import Collection
from dataclasses import fields
from typing import Any, NamedTuple

from melra.document import camel_case


class Signature(NamedTuple):
    needs: tuple[str, ...] = ()
    takes: tuple[str, ...] = ()

    def fit(self, operation: Any, never_ignored: Collection[str]) -> dict[str, str]:
        """Gives a fault for each field that is missing, or is out of place and never ignored.

        Any other that is out of place is dropped, so what is approved shows only what will be done.
        """
        faults = {}
        for name in (field.name for field in fields(operation) if field.default is None):
            if getattr(operation, name) is None:
                if name in self.needs:
                    faults[camel_case(name)] = f"is required for `{operation.action}`"
            elif name not in self.needs + self.takes:
                if name in never_ignored:
                    faults[camel_case(name)] = f"is not used by `{operation.action}`; remove it"
                else:
                    object.__setattr__(operation, name, None)
        return faults
