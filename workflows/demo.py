"""`make demo`: bills three customers, is killed during the second charge, and finishes the job."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rich.console import Console

MELRA = [sys.executable, "-m", "melra"]
EXPECTED = ["charged alpha", "charged bravo", "charged charlie"]

console = Console(highlight=False, soft_wrap=True)


def melra(*arguments):
    console.print(f"$ melra {' '.join(arguments)}", style="cyan")
    return subprocess.Popen([*MELRA, *arguments])


def charges():
    path = Path("charges.txt")
    return path.read_text().splitlines() if path.exists() else []


def demo():
    console.print(
        "\n1. Bill three customers, and kill the engine in the second charge\n", style="bold"
    )
    engine = melra("workflow", "run", "billing.yaml", "--id", "billing", "--yes")
    while not Path("slips/bravo").exists():
        if engine.poll() is not None:
            sys.exit("the run ended before it could be killed")
        time.sleep(0.005)
    engine.kill()
    engine.wait()
    if console.is_terminal:
        print("\r\x1b[J\x1b[?25h", end="", flush=True)  # It had no time to erase its progress.
    console.print(f"$ kill -9 {engine.pid}", style="red")
    console.print(f"\nThe bank has: {', '.join(charges())}.")

    console.print("\n2. The log knows that the charge began, and not how it ended\n", style="bold")
    melra("workflow", "inspect", "billing").wait()

    console.print("\n3. Resume. The charge went on, and left its outcome\n", style="bold")
    if melra("workflow", "resume", "billing", "--yes").wait():
        sys.exit("the run did not complete")

    console.print("\n4. The bank's own record\n", style="bold")
    console.print(*charges(), sep="\n")
    if charges() != EXPECTED:
        sys.exit(f"expected {EXPECTED}")
    console.print("\nThree customers, three charges, nothing repeated.\n", style="bold green")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="melra-demo-") as scratch:
        work = shutil.copytree(Path(__file__).parent / "billing", Path(scratch, "work"))
        for name in [name for name in os.environ if name.startswith("MELRA_")]:
            del os.environ[name]
        os.environ["MELRA_HOME"] = str(Path(scratch, "home"))
        os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        os.chdir(work)
        demo()
