"""Any kind of operation. It is apart from `registry.py` so that a request loads no adapter."""

from typing import Annotated

from melra.document import TaggedBy
from melra.effects.browser.model import BrowserOperation
from melra.effects.computer.model import ComputerOperation
from melra.effects.file.model import FileOperation
from melra.effects.http.model import HttpOperation
from melra.effects.memory.model import MemoryOperation
from melra.effects.python.adapter import PythonOperation
from melra.effects.system.adapter import SystemOperation
from melra.effects.terminal.model import TerminalOperation

Operation = Annotated[
    BrowserOperation
    | ComputerOperation
    | FileOperation
    | HttpOperation
    | MemoryOperation
    | PythonOperation
    | SystemOperation
    | TerminalOperation,
    TaggedBy("kind"),
]
