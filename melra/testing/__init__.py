"""Testing a workflow: with mocks and skipped time, or by killing a real process at each boundary.

Each name is imported when it is first used, since no test needs them all.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["AsyncTestEngine", "CrashReport", "Finding", "TestEngine", "crash_test"]

if TYPE_CHECKING:
    from melra.testing.async_engine import AsyncTestEngine
    from melra.testing.engine import TestEngine
    from melra.testing.entry import crash_test
    from melra.testing.report import CrashReport, Finding
else:
    _MODULES = {
        "AsyncTestEngine": "async_engine",
        "CrashReport": "report",
        "Finding": "report",
        "TestEngine": "engine",
        "crash_test": "entry",
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'melra.testing' has no attribute {name!r}")
        return getattr(import_module(f"melra.testing.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return list(__all__)
