"""The evidence that a request may declare."""

import re
from typing import Annotated, Any, Literal

from melra.document import (
    MAX_DURATION_MS,
    MAX_PATH_CHARS,
    MAX_TEXT_CHARS,
    BadFields,
    TaggedBy,
    about,
    document,
    is_unset,
)
from melra.urls import MAX_URL_CHARS, fault_in

RESULT_FIELD = re.compile(r"\{\{ *([^{} ]+) *\}\}")

_RESULT_PATH = "A dotted path into the result, such as `stdout` or `json.items.0.id`."
_FILE_PATH = "A path in the workspace."


@document
class ResultEquals:
    type: Literal["result_equals"]
    path: str = about(_RESULT_PATH, min_length=1, max_length=MAX_PATH_CHARS)
    value: Any = about('Any JSON value. `true` is not `1`, and `1` is not `"1"`.')


@document
class ResultContains:
    type: Literal["result_contains"]
    path: str = about(_RESULT_PATH, min_length=1, max_length=MAX_PATH_CHARS)
    value: str = about(
        "Part of a text, or an item of a list.", min_length=1, max_length=MAX_TEXT_CHARS
    )


@document
class ExitCode:
    type: Literal["exit_code"]
    value: int = about("The command's exit code.", ge=0, le=255)


@document
class UrlMatches:
    type: Literal["url_matches"]
    pattern: str = about(
        "The page's whole URL; `*` matches any text.", min_length=1, max_length=MAX_URL_CHARS
    )


@document
class PageContains:
    type: Literal["page_contains"]
    text: str = about("Part of the page's text.", min_length=1, max_length=MAX_TEXT_CHARS)


@document
class FileExists:
    type: Literal["file_exists"]
    path: str = about(_FILE_PATH, min_length=1, max_length=MAX_PATH_CHARS)


@document
class FileAbsent:
    type: Literal["file_absent"]
    path: str = about(_FILE_PATH, min_length=1, max_length=MAX_PATH_CHARS)


@document
class FileHash:
    type: Literal["file_hash"]
    path: str = about(_FILE_PATH, min_length=1, max_length=MAX_PATH_CHARS)
    sha256: str = about("64 hex digits.", pattern="^[0-9a-fA-F]{64}$")


@document
class Custom:
    type: Literal["custom"]
    verifier: str = about("A name given to `@melra.verifier`.", min_length=1, max_length=200)
    params: dict[str, Any] | None = about("Passed to the verifier.", default=None)


@document
class ResourceMatches:
    """Asks a provider, in a request of its own."""

    type: Literal["http_resource_matches"]
    url: str = about("`{{json.id}}` reads the result.", min_length=1, max_length=MAX_URL_CHARS)
    method: Literal["GET", "HEAD"] = "GET"
    path: str = about(
        "A dotted path into the reply, such as `json.status`.",
        min_length=1,
        max_length=MAX_PATH_CHARS,
    )
    value: Any = about("Any JSON value.")
    timeout_ms: int = about("For the whole exchange.", default=15_000, ge=1, le=MAX_DURATION_MS)
    headers: dict[str, str] | None = about("To send.", default=None, exclude_if=is_unset)

    def __post_init__(self) -> None:
        before_first = RESULT_FIELD.split(self.url)[0]
        if before_first != self.url and not re.match(r"[^/?#]*//[^/?#]*[/?#]", before_first):
            raise BadFields({"url": "may read the result only after its host"})
        if fault := fault_in(self.url):
            raise BadFields({"url": fault})


@document
class CommandSucceeds:
    """Runs a command that changes nothing."""

    type: Literal["command_succeeds"]
    command: str = about("As for `terminal`.", min_length=1, max_length=MAX_PATH_CHARS)
    args: tuple[str, ...] = ()
    cwd: str | None = about("In the workspace.", default=None, max_length=MAX_PATH_CHARS)
    env: dict[str, str] | None = None
    exit_code: int = about("The one that means yes.", default=0, ge=0, le=255)
    timeout_ms: int = about("How long it may take.", default=60_000, ge=1, le=MAX_DURATION_MS)


@document
class Semantic:
    """Holds the task until somebody other than its actor judges it."""

    type: Literal["semantic"]
    question: str = about("To be answered yes or no.", min_length=1, max_length=MAX_TEXT_CHARS)


ResultPredicate = ResultEquals | ResultContains | ExitCode | UrlMatches | PageContains
FilePredicate = FileExists | FileAbsent | FileHash
Predicate = Annotated[
    ResultPredicate | FilePredicate | Custom | ResourceMatches | CommandSucceeds | Semantic,
    TaggedBy("type"),
]
