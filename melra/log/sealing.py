"""Encryption and keyed hashing, each under its own key derived from the payload key."""

import hmac
import os
from functools import lru_cache
from hashlib import blake2b

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from msgspec import msgpack

KEY_BYTES = 32
# In format 1 one key seals everything. AES-GCM allows a key only 2^32 random nonces, so in format 2
# each stream has its own.
_ONE_KEY, _KEY_BY_STREAM = b"\x01", b"\x02"
_KEY_ID_BYTES = 4
_HEADER_BYTES = 1 + _KEY_ID_BYTES
_NONCE_BYTES = 12
_HASH_BYTES = 16
_CIPHERS_KEPT = 1024


class Keys:
    """A sealed payload is: format, key id, nonce, then AES-256-GCM's ciphertext and tag."""

    def __init__(self, payload_key: bytes) -> None:
        def derive(purpose: str) -> bytes:
            return hmac.digest(payload_key, f"melra/1/{purpose}".encode(), "sha256")

        @lru_cache(_CIPHERS_KEPT)
        def cipher_of(stream: str) -> AESGCM:
            name = stream.encode(errors="surrogatepass")
            return AESGCM(blake2b(name, key=for_streams, digest_size=KEY_BYTES).digest())

        key_id, for_streams = derive("key id")[:_KEY_ID_BYTES], derive("streams")
        self._header, self._old_header = _KEY_BY_STREAM + key_id, _ONE_KEY + key_id
        self._cipher_of, self._old_cipher = cipher_of, AESGCM(derive("sealing"))
        self._chain = blake2b(key=derive("chain"), digest_size=_HASH_BYTES)
        self._digest = blake2b(key=derive("digest"), digest_size=32)

    def has_sealed(self, payload: object) -> bool:
        return isinstance(payload, bytes) and payload.startswith((self._header, self._old_header))

    def seal(self, plain: bytes, stream: str, sequence: int, purpose: object) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        binding = self._header + msgpack.encode((stream, sequence, purpose))
        return self._header + nonce + self._cipher_of(stream).encrypt(nonce, plain, binding)

    def unseal(self, payload: bytes, stream: str, sequence: int, purpose: object) -> bytes | None:
        """None unless this key sealed exactly these bytes, for this place and purpose."""
        body = _HEADER_BYTES + _NONCE_BYTES
        if not self.has_sealed(payload) or len(payload) < body:
            return None
        header = payload[:_HEADER_BYTES]
        cipher = self._cipher_of(stream) if header == self._header else self._old_cipher
        binding = header + msgpack.encode((stream, sequence, purpose))
        try:
            return cipher.decrypt(payload[_HEADER_BYTES:body], payload[body:], binding)
        except InvalidTag:
            return None

    def link(self, previous: bytes, columns: tuple[object, ...]) -> bytes:
        """The hash of a row's stored columns and of its predecessor's hash."""
        link = self._chain.copy()
        link.update(msgpack.encode((previous, columns)))
        return link.digest()

    def digest(self, purpose: str, *parts: object) -> bytes:
        """Keyed, so that seeing it does not let anyone guess a short secret behind it."""
        digest = self._digest.copy()
        digest.update(msgpack.encode((purpose, parts)))
        return digest.digest()

    def label(self, purpose: str, *parts: object) -> bytes:
        """A short digest, for the derived tables to index."""
        return self.digest(purpose, *parts)[:_HASH_BYTES]
