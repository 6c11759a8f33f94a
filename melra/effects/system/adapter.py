import os
import sys
from typing import Literal

from melra.core.values import Classification, Effect, Risk
from melra.document import document
from melra.effects.adapter import Adapter, Classified
from melra.effects.attempt import Attempt
from melra.evidence.lookup import Result
from melra.workspace import Workspace

_INFO = Classified(Classification("system.info", "system", Effect.READ, Risk.LOW))


@document
class SystemOperation:
    kind: Literal["system"]
    action: Literal["info"]


class SystemAdapter(Adapter[SystemOperation]):
    def classify(self, operation: SystemOperation, workspace: Workspace) -> Classified:
        return _INFO

    def perform(self, operation: SystemOperation, workspace: Workspace, attempt: Attempt) -> Result:
        machine = os.uname()
        return {
            "platform": sys.platform,
            "release": machine.release,
            "architecture": machine.machine,
            "hostname": machine.nodename,
            "cpuCount": os.cpu_count(),
            "totalMemoryBytes": _memory_bytes("SC_PHYS_PAGES"),
            "freeMemoryBytes": _memory_bytes("SC_AVPHYS_PAGES"),
        }


def _memory_bytes(pages: str) -> int | None:
    # macOS does not report its free pages here.
    return os.sysconf(pages) * os.sysconf("SC_PAGE_SIZE") if pages in os.sysconf_names else None
