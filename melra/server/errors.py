"""An error as JSON, the same from a tool and from a route."""

from melra.errors import InvalidDocument, MelraError
from melra.shown import Json


def error_view(error: MelraError) -> Json:
    view: Json = {"code": error.code, "message": error.message}
    if isinstance(error, InvalidDocument):
        shown = error.problems[: error.MAX_PROBLEMS_SHOWN]
        view["problems"] = [{"code": p.code, "path": p.path, "message": p.message} for p in shown]
    return {"error": view}
