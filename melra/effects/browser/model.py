from typing import Literal

from melra.document import document


@document
class BrowserOperation:
    kind: Literal["browser"]
    action: Literal["inspect"]
