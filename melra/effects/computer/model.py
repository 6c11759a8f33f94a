from typing import Literal

from melra.document import document


@document
class ComputerOperation:
    kind: Literal["computer"]
    action: Literal["inspect"]
