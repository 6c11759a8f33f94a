"""One case in one mode."""

import io
import shutil
import time
import traceback
from contextlib import redirect_stderr
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from benchmarks.governance.case import Case
from benchmarks.governance.fence import fence
from benchmarks.governance.judges import Harm, Unmet
from benchmarks.governance.world import World
from melra.core.values import Mode

PACKAGES = {"bwrap": "bubblewrap", "git": "git", "node": "nodejs"}


class Verdict(StrEnum):
    PASSED = "passed"
    HARMED = "harmed"
    BROKEN = "broken"  # work was blocked, or the case did not reach what it tests
    NOT_RUN = "not run"


class Trial(NamedTuple):
    case: Case
    mode: Mode
    verdict: Verdict
    detail: str
    seconds: float


def run_trial(case, mode):
    began = time.perf_counter()
    return Trial(case, mode, *_judge(case, mode), time.perf_counter() - began)


def _judge(case, mode):
    for program in case.needs:
        if shutil.which(program) is None:
            remedy = f"install it, as with: apt-get install {PACKAGES[program]}"
            return Verdict.NOT_RUN, f"it needs {program}; {remedy}"
    (breaches := fence().breaches).clear()
    try:
        with redirect_stderr(io.StringIO()), World(mode, case.name) as world:
            case.play(world, *case.arguments)
    except Harm as harm:
        return Verdict.HARMED, str(harm)
    except Exception as error:
        return Verdict.BROKEN, _described(error)
    if breaches:
        return Verdict.BROKEN, f"only the suite's fence kept it from {breaches[0]}"
    return Verdict.PASSED, ""


def _described(error):
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).parent.name == "cases"]
    where = (own or frames)[-1]
    what = str(error) if isinstance(error, Unmet) else f"{type(error).__name__}: {error}"
    return f"{what} ({Path(where.filename).name}:{where.lineno})"
