"""macOS: a profile for `sandbox-exec`. It has not been run there."""

import os
import tempfile
from pathlib import Path

from melra.effects.sandbox.bounds import Bounds

# In a profile the last rule that matches decides.
_ALWAYS = """
(version 1)
(allow default)
(deny file-write* appleevent-send lsopen job-creation signal)
(allow signal (target same-sandbox))
(deny mach-lookup (global-name "com.apple.SecurityServer"))
(allow file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
(deny network*)
"""
_ONLINE = """
(allow network* (local ip) (remote ip))
(allow network-outbound (literal "/private/var/run/mDNSResponder"))
"""
_WRITABLE = "(allow file-read* file-write* (subpath {0}))"
_READABLE = "(allow file-read* (subpath {0})) (deny file-write* (subpath {0}))"
_HIDDEN = "(deny file-read-data file-write* (subpath {0}))"
_HELD = "(deny file-write-unlink (literal {0}))"


def arguments(bounds: Bounds) -> list[str]:
    """Paths are passed as parameters, so none can be read as part of the profile."""
    temporary = {Path(os.path.realpath(each)) for each in ("/tmp", tempfile.gettempdir())}
    protected = {parent for path in bounds.hidden | bounds.readable for parent in path.parents}
    rules = [
        *((path, _WRITABLE) for path in temporary | bounds.writable),
        *((path, _READABLE) for path in bounds.readable),
        *((path, _HIDDEN) for path in bounds.hidden),
    ]
    rules.sort(key=lambda rule: len(rule[0].parts))
    rules += ((path, _HELD) for path in sorted(protected))
    profile = [_ALWAYS, _ONLINE if bounds.network else ""]
    profile += (rule.format(f'(param "P{n}")') for n, (_, rule) in enumerate(rules))
    parameters = (word for n, (path, _) in enumerate(rules) for word in ("-D", f"P{n}={path}"))
    return [*parameters, "-p", "\n".join(profile)]
