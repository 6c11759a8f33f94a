"""The kinds of operation. To add one, add its folder and name it twice here."""

from typing import Annotated, Any

from melra.document import TaggedBy
from melra.effects.adapter import Adapter
from melra.effects.file.adapter import FileAdapter
from melra.effects.file.model import FileOperation
from melra.effects.system.adapter import SystemAdapter, SystemOperation
from melra.effects.terminal.adapter import TerminalAdapter
from melra.effects.terminal.model import TerminalOperation

Operation = Annotated[FileOperation | SystemOperation | TerminalOperation, TaggedBy("kind")]
Adapters = dict[str, Adapter[Any]]


def make_adapters(*, long_lived: bool) -> Adapters:
    return {
        "file": FileAdapter(long_lived=long_lived),
        "system": SystemAdapter(long_lived=long_lived),
        "terminal": TerminalAdapter(long_lived=long_lived),
    }
