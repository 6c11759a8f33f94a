"""`python listing.py FILE ARGS…` is `melra ARGS…`, and lists the crash points it passes in FILE."""

import sys
from pathlib import Path

from melra.cli import main
from melra.engine.runtime import Runtime
from melra.testing.points import Tripwire

if __name__ == "__main__":
    listed, wire, start = Path(sys.argv.pop(1)), Tripwire(), Runtime.__init__
    Runtime.__init__ = lambda *args, **options: start(*args, **options | {"observer": wire})
    try:
        main()
    finally:
        listed.write_text("".join(f"{point}\n" for point in wire.passed))
