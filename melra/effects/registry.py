"""The adapter for each kind of operation in `operations.py`."""

from collections.abc import Callable
from typing import Any

from melra.effects.adapter import Adapter
from melra.effects.browser.adapter import BrowserAdapter
from melra.effects.computer.adapter import ComputerAdapter
from melra.effects.file.adapter import FileAdapter
from melra.effects.http.adapter import HttpAdapter
from melra.effects.http.credentials import Broker
from melra.effects.memory.adapter import MemoryAdapter
from melra.effects.python.adapter import PythonAdapter
from melra.effects.system.adapter import SystemAdapter
from melra.effects.terminal.adapter import TerminalAdapter
from melra.log.journal import Journal

Adapters = dict[str, Adapter[Any]]


def make_adapters(
    *,
    long_lived: bool,
    broker: Callable[[], Broker],
    journal: Callable[[], Journal],
) -> Adapters:
    return {
        "browser": BrowserAdapter(broker, long_lived=long_lived),
        "computer": ComputerAdapter(long_lived=long_lived),
        "file": FileAdapter(long_lived=long_lived),
        "http": HttpAdapter(broker),
        "memory": MemoryAdapter(broker, journal),
        "python": PythonAdapter(keys=lambda: journal().keys),
        "system": SystemAdapter(long_lived=long_lived),
        "terminal": TerminalAdapter(lambda: journal().keys, long_lived=long_lived),
    }
