"""The file in which a supervisor leaves a command's outcome, for whichever engine comes for it.

The supervisor holds its lock for as long as it lives. An engine writes the first byte to ask that
the command be stopped. Then come a tag and the ciphertext. Each key seals one outcome.

The supervisor loads this: it imports nothing of ours.
"""

import marshal
import os

from . import cipher
from .capture import Kept

NOT_BEGUN = b"not begun\n"  # in the attempt's trace
TIMEOUT, BUDGET, ASKED = "timeout", "budget", "asked"

# Why it could not be started, as an errno; its return code; why it was stopped; stdout; stderr.
Outcome = tuple[int, int, str | None, Kept, Kept]

_TAG_AT = 1
_MARSHAL_VERSION = 4


def ask_to_stop(descriptor: int) -> None:
    os.pwrite(descriptor, b"!", 0)


def is_asked_to_stop(descriptor: int) -> bool:
    return os.pread(descriptor, 1, 0) == b"!"


def is_written(size: int) -> bool:
    return size > _TAG_AT


def write(descriptor: int, key: bytes, outcome: Outcome) -> None:
    tag, sealed = cipher.seal(key, marshal.dumps(outcome, _MARSHAL_VERSION))
    with open(descriptor, "r+b", closefd=False) as file:
        file.seek(_TAG_AT)
        file.write(tag)
        file.write(sealed)


def read(descriptor: int, key: bytes) -> Outcome | None:
    """None unless it is whole, and this key sealed it."""
    with open(descriptor, "rb", closefd=False) as file:
        file.seek(_TAG_AT)
        tag, sealed = file.read(cipher.TAG_BYTES), file.read()
    if (plain := cipher.unseal(key, tag, sealed)) is None:
        return None
    outcome: Outcome = marshal.loads(plain)
    return outcome
