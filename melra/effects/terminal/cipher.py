"""Sealing what a supervisor puts on disk.

It is encrypted with SHAKE-256 as a key stream, and then authenticated with keyed BLAKE2b. Each key
seals one message, so there is no nonce. The log's cipher is not used, since loading its library
takes longer than all the rest of a command's start. The supervisor loads this: it imports nothing
of ours.
"""

from hashlib import blake2b, shake_256

TAG_BYTES = 32
_BLOCK_BYTES = 1 << 20


def key_for(key: bytes, nonce: bytes) -> bytes:
    """For one of many messages."""
    return blake2b(nonce, key=key, person=b"message").digest()


def seal(key: bytes, data: bytes) -> tuple[bytes, bytearray]:
    """The tag, and the ciphertext."""
    sealed = _crypt(key, data)
    return _tag(key, sealed), sealed


def unseal(key: bytes, tag: bytes, sealed: bytes) -> bytearray | None:
    """None unless it is whole, and this key sealed it."""
    from hmac import compare_digest

    return _crypt(key, sealed) if compare_digest(tag, _tag(key, sealed)) else None


def _crypt(key: bytes, data: bytes) -> bytearray:
    stream_key, done = blake2b(key=key, person=b"stream").digest(), bytearray()
    for start in range(0, len(data), _BLOCK_BYTES):
        block = data[start : start + _BLOCK_BYTES]
        stream = shake_256(stream_key + start.to_bytes(8)).digest(len(block))
        done += (int.from_bytes(block) ^ int.from_bytes(stream)).to_bytes(len(block))
    return done


def _tag(key: bytes, sealed: bytes | bytearray) -> bytes:
    return blake2b(sealed, key=key, person=b"tag", digest_size=TAG_BYTES).digest()
