"""The file through which a command's output is seen while it runs, from any process.

It is a ring of two halves. Each *turn* fills one half with sealed frames, over those of the turn
before last. So the file is bounded, and its writer never waits for a reader. Sealing is slower than
a flood, so frames are written at a bounded rate, with the newest of what has come meanwhile.

The supervisor loads this: it imports nothing of ours.
"""

import marshal
import os
import time

from . import cipher

STDOUT, STDERR = 1, 2
HALF_BYTES = 4 << 20

# How many bytes were lost just before it, its stream, and its bytes.
Piece = tuple[int, int, bytes]
# How many bytes were printed before it, and its own by stream.
_Frame = tuple[int, list[tuple[int, bytes]]]

_MAX_UNWRITTEN_BYTES, _BYTES_PER_PIECE = 2_000_000, 16
_BYTES_PER_SECOND, _MIN_SECONDS_APART = 8_000_000, 0.01
# A frame is its turn, its length, a random nonce, a tag, and the ciphertext.
_TURN, _LENGTH, _NONCE_BYTES = slice(0, 8), slice(8, 12), 16
_TAG_AT = _LENGTH.stop + _NONCE_BYTES
_HEAD_BYTES = _TAG_AT + cipher.TAG_BYTES
_MARSHAL_VERSION = 4


class Writer:
    """A full disk ends the spool, and never the command."""

    def __init__(self, descriptor: int, key: bytes) -> None:
        self.descriptor, self.key = descriptor, key
        self._unwritten: list[tuple[int, bytearray]] = []
        self._size = self._printed_before = self._turn = self._at = 0
        self._due_at = 0.0
        self._has_failed = False

    def add(self, stream: int, data: bytes) -> None:
        unwritten = self._unwritten
        if not unwritten or unwritten[-1][0] != stream:
            unwritten.append((stream, bytearray()))
            self._size += _BYTES_PER_PIECE
        unwritten[-1][1].extend(data)
        self._size += len(data)
        while (excess := self._size - _MAX_UNWRITTEN_BYTES) > 0:
            oldest = unwritten[0][1]
            lost = min(excess, len(oldest))
            del oldest[:lost]
            self._size, self._printed_before = self._size - lost, self._printed_before + lost
            if not oldest:
                del unwritten[0]
                self._size -= _BYTES_PER_PIECE

    def flush_if_due(self) -> None:
        if self._unwritten and time.monotonic() >= self._due_at:
            self.flush()

    def flush(self) -> None:
        if self._has_failed or not self._unwritten:
            return
        plain = marshal.dumps((self._printed_before, self._unwritten), _MARSHAL_VERSION)
        self._printed_before += sum(len(data) for _, data in self._unwritten)
        self._unwritten, self._size = [], 0
        self._due_at = time.monotonic() + max(_MIN_SECONDS_APART, len(plain) / _BYTES_PER_SECOND)
        try:
            self._write(plain)
        except OSError:
            self._give_up()

    def _write(self, plain: bytes) -> None:
        if self._at + _HEAD_BYTES + len(plain) > HALF_BYTES:
            self._turn, self._at = self._turn + 1, 0
        head = self._turn.to_bytes(8) + len(plain).to_bytes(4) + os.urandom(_NONCE_BYTES)
        frame = b"".join([head, *cipher.seal(_key_of(self.key, head, self._at), plain)])
        if os.pwrite(self.descriptor, frame, _place(self._turn, self._at)) < len(frame):
            self._give_up()
        self._at += len(frame)

    def _give_up(self) -> None:
        """The outcome needs the room more."""
        self._has_failed = True
        try:  # noqa: SIM105 (importing contextlib would add to every command's start)
            os.ftruncate(self.descriptor, 0)
        except OSError:
            pass


class Reader:
    def __init__(self, descriptor: int, key: bytes) -> None:
        self.descriptor, self._key = descriptor, key
        self._turn = self._at = self._seen = 0

    def read(self, most_bytes: int | None = None) -> list[Piece]:
        """What is new, or the newest of that."""
        frames, pieces = self._new_frames(), []
        end = frames[-1][0] + sum(len(data) for _, data in frames[-1][1]) if frames else 0
        first_wanted = 0 if most_bytes is None else end - most_bytes
        for start, printed in frames:
            for stream, data in printed:
                start += len(data)
                if (wanted := min(len(data), start - first_wanted)) > 0:
                    pieces.append((start - wanted - self._seen, stream, data[-wanted:]))
                    self._seen = start
        return pieces

    def _new_frames(self) -> list[_Frame]:
        # These are looked at first: once a later turn has begun, the one before is complete.
        heads = (os.pread(self.descriptor, _TURN.stop, _place(half, 0)) for half in (0, 1))
        later = [turn for turn in sorted(map(int.from_bytes, heads)) if turn > self._turn]
        frames = self._frames_from(self._turn, self._at)
        return frames + [frame for turn in later for frame in self._frames_from(turn, 0)]

    def _frames_from(self, turn: int, at: int) -> list[_Frame]:
        """Up to one that is of another turn, or is still being written."""
        frames = []
        while len(head := os.pread(self.descriptor, _HEAD_BYTES, _place(turn, at))) == _HEAD_BYTES:
            length = int.from_bytes(head[_LENGTH])
            if int.from_bytes(head[_TURN]) != turn or not 0 < length < HALF_BYTES:
                break
            sealed = os.pread(self.descriptor, length, _place(turn, at + _HEAD_BYTES))
            key = _key_of(self._key, head[:_TAG_AT], at)
            if (plain := cipher.unseal(key, head[_TAG_AT:], sealed)) is None:
                break
            frames.append(marshal.loads(plain))
            at += _HEAD_BYTES + length
            self._turn, self._at = turn, at
        return frames


def _place(turn: int, at: int) -> int:
    return turn % 2 * HALF_BYTES + at


def _key_of(key: bytes, head: bytes, at: int) -> bytes:
    return cipher.key_for(key, head + at.to_bytes(8))
