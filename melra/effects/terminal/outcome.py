"""The file in which a supervisor leaves a command's outcome, for whichever engine comes for it.

The supervisor holds its lock for as long as it lives. An engine writes the first byte to ask that
the command be stopped. Then come a tag and the ciphertext.

It is encrypted with SHAKE-256 as a key stream, and then authenticated with keyed BLAKE2b. Each key
seals one outcome, so there is no nonce. The log's cipher is not used, since loading its library
takes longer than all the rest of a command's start. The supervisor loads this: it imports nothing
of ours.
"""

import marshal
import os
from hashlib import blake2b, shake_256

from .capture import Kept

NOT_BEGUN = b"not begun\n"  # in the attempt's trace
TIMEOUT, BUDGET, ASKED = "timeout", "budget", "asked"

# Why it could not be started, as an errno; its return code; why it was stopped; stdout; stderr.
Outcome = tuple[int, int, str | None, Kept, Kept]

_TAG_AT, _TAG_BYTES = 1, 32
_BLOCK_BYTES = 1 << 20
_MARSHAL_VERSION = 4


def ask_to_stop(descriptor: int) -> None:
    os.pwrite(descriptor, b"!", 0)


def is_asked_to_stop(descriptor: int) -> bool:
    return os.pread(descriptor, 1, 0) == b"!"


def is_written(size: int) -> bool:
    return size > _TAG_AT


def write(descriptor: int, key: bytes, outcome: Outcome) -> None:
    sealed = _crypt(key, marshal.dumps(outcome, _MARSHAL_VERSION))
    with open(descriptor, "r+b", closefd=False) as file:
        file.seek(_TAG_AT)
        file.write(_tag(key, sealed))
        file.write(sealed)


def read(descriptor: int, key: bytes) -> Outcome | None:
    """None unless it is whole, and this key sealed it."""
    from hmac import compare_digest

    with open(descriptor, "rb", closefd=False) as file:
        file.seek(_TAG_AT)
        tag, sealed = file.read(_TAG_BYTES), file.read()
    if not compare_digest(tag, _tag(key, sealed)):
        return None
    outcome: Outcome = marshal.loads(_crypt(key, sealed))
    return outcome


def _crypt(key: bytes, data: bytes | bytearray) -> bytearray:
    stream_key, done = blake2b(key=key, person=b"stream").digest(), bytearray()
    for start in range(0, len(data), _BLOCK_BYTES):
        block = data[start : start + _BLOCK_BYTES]
        stream = shake_256(stream_key + start.to_bytes(8)).digest(len(block))
        done += (int.from_bytes(block) ^ int.from_bytes(stream)).to_bytes(len(block))
    return done


def _tag(key: bytes, sealed: bytes | bytearray) -> bytes:
    return blake2b(sealed, key=key, person=b"tag", digest_size=_TAG_BYTES).digest()
