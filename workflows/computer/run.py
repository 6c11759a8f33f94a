"""Signs a guest book on a virtual desktop, and leaves its picture in `guestbook.png`.

python run.py [options for `melra workflow run`]
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from desktop import OF_THE_REAL_DESKTOP, Desktop, what_is_missing

HERE = Path(__file__).resolve().parent


def main(*options: str) -> int:
    if missing := what_is_missing():
        sys.exit(f"This example {missing}")
    with Desktop(640, 360) as desktop, tempfile.TemporaryDirectory() as folder:
        home, book = Path(folder, "home"), Path(folder, "guests.txt")
        desktop.open(HERE / "guestbook.py", book)
        env = {name: text for name, text in os.environ.items() if name not in OF_THE_REAL_DESKTOP}
        env |= desktop.variables | {"MELRA_HOME": str(home), "MELRA_WORKSPACE": folder}
        melra = [sys.executable, "-m", "melra", "workflow", "run", str(HERE / "sign.yaml")]
        done = subprocess.run([*melra, "--yes", *options], env=env)

        for picture in home.glob("artifacts/*/screenshot.png"):
            shutil.copyfile(picture, "guestbook.png")
        guests = book.read_text("utf-8").splitlines() if book.exists() else []
    print("\nThe application's own guest book:", *guests, sep="\n  ", file=sys.stderr)
    return done.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
