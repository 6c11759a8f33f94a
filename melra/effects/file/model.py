import base64
from typing import Literal

from melra.document import MAX_PATH_CHARS, BadFields, about, document

READS = ("list", "read", "stat", "hash")
REPLACES = "replaces-existing-file"  # a trait
# But for base64, each is the name of one of Python's codecs.
Encoding = Literal[
    "utf8", "base64", "utf16", "utf-16-le", "utf-16-be", "utf32",
    "latin1", "cp1250", "cp1251", "cp1252", "cp932", "gb18030",
]  # fmt: skip


@document
class FileOperation:
    kind: Literal["file"]
    action: Literal["list", "read", "stat", "hash", "write", "move", "mkdir", "delete"]
    path: str = about("Relative to the workspace.", min_length=1, max_length=MAX_PATH_CHARS)
    destination: str | None = about(
        "For `move`: the new path.", default=None, min_length=1, max_length=MAX_PATH_CHARS
    )
    content: str | None = about("For `write`: the whole file.", default=None)
    encoding: Encoding = about(
        "`utf8` or `base64`, of `content`. For `read`, also the file's own text encoding.",
        default="utf8",
    )
    recursive: bool = about("For `list`, `mkdir` and `delete`.", default=False)

    def __post_init__(self) -> None:
        faults = {}
        for key, value, action in (
            ("content", self.content, "write"),
            ("destination", self.destination, "move"),
        ):
            if value is None and self.action == action:
                faults[key] = f"is required for `{action}`"
            elif value is not None and self.action != action:
                faults[key] = f"belongs to `{action}`, not `{self.action}`; remove it"
        for key, path in (("path", self.path), ("destination", self.destination)):
            if path and "\0" in path:
                faults[key] = "may not contain a NUL character"
        if self.encoding == "base64":
            try:
                self.data()
            except ValueError:
                faults["content"] = 'is not base64; for text, use "encoding": "utf8"'
        elif self.encoding != "utf8" and self.action != "read":
            faults["encoding"] = f"{self.encoding} is only for `read`; use utf8 or base64"
        if faults:
            raise BadFields(faults)

    def data(self) -> bytes:
        content = self.content or ""
        if self.encoding == "base64":
            return base64.b64decode("".join(content.split()), validate=True)
        return content.encode()
