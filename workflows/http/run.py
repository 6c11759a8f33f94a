"""Starts the shop and runs one example against it, in a home that is thrown away afterwards.

python run.py order|saga [options for `melra workflow run`]
"""

import os
import secrets
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from shop import Shop

HERE = Path(__file__).resolve().parent


def main(example: str = "", *options: str) -> int:
    definition = HERE / f"{example}.yaml"
    if not definition.is_file():
        sys.exit(__doc__)
    with Shop(secrets.token_hex()) as shop, tempfile.TemporaryDirectory() as home:
        threading.Thread(target=shop.serve_forever, args=(0.05,), daemon=True).start()
        settings = {"MELRA_HOME": home, "MELRA_POLICY": str(HERE / "policy.json")}
        melra = [sys.executable, "-m", "melra", "workflow", "run", str(definition)]
        done = subprocess.run(
            [*melra, "--set", f"api={shop.url}", *options],
            env={**os.environ, **settings, "SHOP_TOKEN": shop.token},
        )
        shop.shutdown()
    print("\nThe shop's own ledger:", *shop.ledger, sep="\n  ", file=sys.stderr)
    return done.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
