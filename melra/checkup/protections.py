"""What the kernel holds this process to. It is also run as a script, inside the sandbox."""

import json
import os
import sys


def protections() -> dict[str, bool | None]:
    """None for what cannot be told here."""
    try:
        with open("/proc/self/status", errors="replace") as file:
            status = {
                name: rest.strip() for name, _, rest in (line.partition(":") for line in file)
            }
    except OSError:
        status = {}

    def number(name: str) -> int | None:
        return int(status[name], 16) if name in status else None

    permitted, sealed, filtered = map(number, ("CapPrm", "NoNewPrivs", "Seccomp"))
    return {
        "noCapabilities": None if permitted is None else permitted == 0,
        "noNewPrivileges": None if sealed is None else sealed == 1,
        "seccomp": None if filtered is None else filtered > 0,
        "readOnlyRoot": bool(os.statvfs("/").f_flag & os.ST_RDONLY),
    }


def _can_list(folder: str) -> bool:
    try:
        return bool(os.listdir(folder))
    except OSError:
        return False


if __name__ == "__main__":
    hidden = not _can_list(sys.argv[1]) if sys.argv[1:] else None
    print(json.dumps({**protections(), "homeHidden": hidden}))
