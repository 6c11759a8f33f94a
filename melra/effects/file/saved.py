"""A file as one text, which `snapshot` gives and `restore` takes."""

import re
from base64 import b64decode, b64encode
from hashlib import sha256
from typing import NamedTuple

ABSENT = "absent"
_HEAD = re.compile("([0-7]{3}):([0-9a-f]{64}):")


class Saved(NamedTuple):
    data: bytes
    mode: int

    @classmethod
    def parse(cls, text: str) -> "Saved":
        """Raises ValueError for a text that has been cut or altered."""
        if head := _HEAD.match(text):
            data = b64decode(text[head.end() :], validate=True)
            if sha256(data).hexdigest() == head[2]:
                return cls(data, int(head[1], 8))
        raise ValueError("it is not a saved file")

    def text(self) -> str:
        digest = sha256(self.data).hexdigest()
        return f"{self.mode & 0o777:03o}:{digest}:{b64encode(self.data).decode()}"
