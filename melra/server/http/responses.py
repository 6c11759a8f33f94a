"""JSON responses, the status that an error has, and headers for every response."""

from msgspec import json
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message, Send

from melra.errors import Conflict, InvalidDocument, MelraError, NotFound, Refused, UsageError
from melra.server.errors import error_view
from melra.shown import Json


class Unauthorized(Refused):
    """The request does not show that its sender may come in."""


# The first that fits. Any other error is the server's or the store's, and may pass.
_STATUSES = {
    Unauthorized: 401,
    NotFound: 404,
    Conflict: 409,
    Refused: 400,
    UsageError: 400,
    InvalidDocument: 400,
    MelraError: 503,
}


def json_response(
    document: Json, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    return Response(json.encode(document), status, headers, "application/json")


def refusal(
    status: int, code: str, message: str, headers: dict[str, str] | None = None
) -> Response:
    return json_response(error_view(MelraError(code, message)), status, headers)


def error_response(error: MelraError) -> Response:
    status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    return json_response(error_view(error), status)


async def _handle(request: Request, error: Exception) -> Response:
    assert isinstance(error, MelraError)
    return error_response(error)


# Without these, a Starlette app answers 500 and says no more.
ERROR_HANDLERS = {MelraError: _handle}


def adding_headers(send: Send, headers: Headers) -> Send:
    """One that the response has already stays as it is."""

    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            its_own = list(message.get("headers", ()))
            names = {name for name, _ in its_own}
            message["headers"] = its_own + [each for each in headers.raw if each[0] not in names]
        await send(message)

    return send_with_headers
