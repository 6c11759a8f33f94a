"""The kinds of operation. To add one, add its folder and name it twice here."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from melra.document import TaggedBy
from melra.effects.adapter import Adapter
from melra.effects.browser.adapter import BrowserAdapter
from melra.effects.browser.model import BrowserOperation
from melra.effects.computer.adapter import ComputerAdapter
from melra.effects.computer.model import ComputerOperation
from melra.effects.file.adapter import FileAdapter
from melra.effects.file.model import FileOperation
from melra.effects.http.adapter import HttpAdapter
from melra.effects.http.credentials import Broker
from melra.effects.http.model import HttpOperation
from melra.effects.memory.adapter import MemoryAdapter
from melra.effects.memory.model import MemoryOperation
from melra.effects.python.adapter import PythonAdapter, PythonOperation
from melra.effects.python.functions import find_registered
from melra.effects.system.adapter import SystemAdapter, SystemOperation
from melra.effects.terminal.adapter import TerminalAdapter
from melra.effects.terminal.model import TerminalOperation
from melra.log.sealing import Keys
from melra.loops import EventLoop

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
Adapters = dict[str, Adapter[Any]]


def make_adapters(
    *,
    long_lived: bool,
    broker: Callable[[], Broker],
    keys: Callable[[], Keys],
    loop: EventLoop | None = None,
) -> Adapters:
    return {
        "browser": BrowserAdapter(broker, long_lived=long_lived),
        "computer": ComputerAdapter(long_lived=long_lived),
        "file": FileAdapter(long_lived=long_lived),
        "http": HttpAdapter(broker),
        "memory": MemoryAdapter(broker, keys),
        "python": PythonAdapter(partial(find_registered, loop=loop or EventLoop())),
        "system": SystemAdapter(long_lived=long_lived),
        "terminal": TerminalAdapter(long_lived=long_lived),
    }
