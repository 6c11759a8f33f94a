import base64
from typing import Literal

from melra.document import MAX_PATH_CHARS, BadFields, about, document

READS = ("list", "read", "stat", "hash", "snapshot")
_JUDGED_AS = {"snapshot": "read", "restore": "write"}
REPLACES = "replaces-existing-file"  # a trait
# Each is the name of one of Python's codecs.
TextEncoding = Literal[
    "utf8", "utf16", "utf-16-le", "utf-16-be", "utf32",
    "latin1", "cp1250", "cp1251", "cp1252", "cp932", "gb18030",
]  # fmt: skip
Encoding = Literal["utf8", "base64", TextEncoding]


@document
class FileOperation:
    kind: Literal["file"]
    action: Literal[
        "list", "read", "stat", "hash", "write", "move", "mkdir", "delete", "snapshot", "restore"
    ]
    path: str = about("Relative to the workspace.", min_length=1, max_length=MAX_PATH_CHARS)
    destination: str | None = about(
        "For `move`: the new path.", default=None, min_length=1, max_length=MAX_PATH_CHARS
    )
    content: str | None = about(
        "For `write`: the whole file. For `restore`: the `saved` of a `snapshot`.", default=None
    )
    encoding: Encoding = about(
        "`utf8` or `base64`, of `content`. For `read`, also the file's own text encoding.",
        default="utf8",
    )
    recursive: bool = about("For `list`, `mkdir` and `delete`.", default=False)

    def __post_init__(self) -> None:
        faults = {}
        for key, value, actions in (
            ("content", self.content, ("write", "restore")),
            ("destination", self.destination, ("move",)),
        ):
            if value is None and self.action in actions:
                faults[key] = f"is required for `{self.action}`"
            elif value is not None and self.action not in actions:
                faults[key] = f"belongs to `{actions[0]}`, not `{self.action}`; remove it"
        for key, path in (("path", self.path), ("destination", self.destination)):
            if path and "\0" in path:
                faults[key] = "may not contain a NUL character"
        if self.action in ("snapshot", "restore") and self.encoding != "utf8":
            faults["encoding"] = f"has no meaning for `{self.action}`; remove it"
        elif self.encoding == "base64":
            try:
                self.data()
            except ValueError:
                faults["content"] = 'is not base64; for text, use "encoding": "utf8"'
        elif self.encoding != "utf8" and self.action != "read":
            faults["encoding"] = f"{self.encoding} is only for `read`; use utf8 or base64"
        if faults:
            raise BadFields(faults)

    @property
    def capability(self) -> str:
        return f"file.{_JUDGED_AS.get(self.action, self.action)}"

    def data(self) -> bytes:
        content = self.content or ""
        if self.encoding == "base64":
            return base64.b64decode("".join(content.split()), validate=True)
        return content.encode()
