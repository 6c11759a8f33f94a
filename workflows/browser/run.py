"""Starts the shop and orders from it. The home is new, and is kept for its artifacts.

python run.py [options for `melra workflow run`]
"""

import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from storefront import Storefront

HERE = Path(__file__).resolve().parent


def main(*options: str) -> int:
    home = tempfile.mkdtemp(prefix="melra-example-")
    settings = {"MELRA_HOME": home, "MELRA_POLICY": str(HERE / "policy.json")}
    melra = [sys.executable, "-m", "melra", "workflow", "run", str(HERE / "order.yaml")]
    with Storefront() as shop:
        threading.Thread(target=shop.serve_forever, args=(0.05,), daemon=True).start()
        done = subprocess.run(
            [*melra, "--set", f"shop={shop.url}", *options], env={**os.environ, **settings}
        )
        shop.shutdown()
    print("\nThe shop's own ledger:", *shop.orders, sep="\n  ", file=sys.stderr)
    print(f"The log and the artifacts are in {home}", file=sys.stderr)
    return done.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
