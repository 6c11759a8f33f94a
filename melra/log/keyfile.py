"""Where the payload key comes from."""

import base64
import os
import re
from pathlib import Path

from melra import disk
from melra.errors import StoreError
from melra.log.sealing import KEY_BYTES

KEY_FILE = "payload.key"
_ENCODED_KEY = re.compile(r"[A-Za-z0-9_+/-]{43}=?")


def decode_key(text: str, source: str) -> bytes:
    text = text.strip()
    if not _ENCODED_KEY.fullmatch(text):
        raise StoreError(
            "payload_key_invalid",
            f"{source} must hold {KEY_BYTES} bytes as base64url, which is 43 characters. For an "
            "existing store, restore its key; for a new one, use: openssl rand -base64 32",
        )
    # Either alphabet is taken, and Python means to drop + and / when it decodes the URL-safe one.
    return base64.b64decode(text.rstrip("=").replace("-", "+").replace("_", "/") + "=")


def encode_key(key: bytes) -> str:
    return base64.urlsafe_b64encode(key).rstrip(b"=").decode()


def as_written(key: bytes) -> bytes:
    """A key file that is spelled in any other way was not made by MELRA."""
    return encode_key(key).encode() + b"\n"


def read_key(home: Path, database: object = None) -> bytes:
    path = home / KEY_FILE
    try:
        return decode_key(path.read_text(errors="replace"), str(path))
    except FileNotFoundError:
        message = (
            f"every host of {database} needs the same key, and there is none in {path}. Set "
            "MELRA_PAYLOAD_KEY to the store's key. For a new store, make one with: "
            "openssl rand -base64 32"
            if database
            else f"the store in {home} is sealed, and {path} is gone. Restore that file, or set "
            "MELRA_PAYLOAD_KEY to the store's key. A new key would not open it"
        )
        raise StoreError("payload_key_missing", message) from None


def create_key(home: Path) -> None:
    """Call it under the creation lock, and only for a store that does not exist yet."""
    path = home / KEY_FILE
    if path.exists():
        return
    staged = path.with_suffix(".new")
    with open(staged, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(as_written(os.urandom(KEY_BYTES)))
    disk.publish(staged, path)
