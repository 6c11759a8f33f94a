"""A request in the words that a person would use for it: a command's line, a method and a URL."""

import json
import shlex
from typing import Any

from melra.shown import Json

_CHECKED_FILES = {"file_exists": "exists", "file_absent": "is gone"}


def headline(operation: Json) -> tuple[str, Json]:
    """One line for it, and its other fields. An expression may stand for any value."""
    rest = {key: value for key, value in operation.items() if key not in ("kind", "action")}
    match operation["kind"], operation["action"]:
        case "terminal", "run" | "start" as action:
            line = command_line(rest.pop("command"), rest.pop("args", ()))
            return line if action == "run" else f"start {line}", rest
        case "http", _:
            return f"{rest.pop('method', 'GET')} {rest.pop('url')}", rest
        case "file", action:
            paths = (rest.pop(key) for key in ("path", "destination") if rest.get(key))
            return f"{action} {' to '.join(map(_quoted, paths))}", rest
        case "python", _:
            return f"call {rest.pop('function')}", rest
        case kind, action:
            return f"{kind} {action}", rest


def command_line(command: str, args: Any) -> str:
    words = [args] if isinstance(args, str) else map(_quoted, args)
    return " ".join((_quoted(command), *words))


def commands_that_check(request: Json) -> list[str]:
    """They run too, so whoever approves the request must see them."""
    predicates = (*request.get("reconciliation", ()), *request.get("requiredEvidence", ()))
    checks = (check_line(each) for each in predicates if each["type"] == "command_succeeds")
    return list(dict.fromkeys(checks))


def check_line(predicate: Json, own_headers: Json | None = None) -> str:
    """`own_headers` are those of the operation that it checks."""
    match kind := predicate["type"]:
        case "command_succeeds":
            line = command_line(predicate["command"], predicate.get("args", ()))
            if isinstance(env := predicate.get("env") or {}, dict):
                env = " ".join(f"{_quoted(name)}={_quoted(value)}" for name, value in env.items())
            line = f"{env} {line}".lstrip()
            line = f"cd {_quoted(cwd)} && {line}" if (cwd := predicate.get("cwd")) else line
            return f"{line}  (exit {code})" if (code := predicate.get("exitCode")) else line
        case "http_resource_matches":
            headers = predicate.get("headers")
            named = "the same headers" if headers == own_headers else _compact(headers)
            sent = f" with {named}" if headers else ""
            wanted = f"  ({predicate['path']} {_compact(predicate['value'])})"
            wanted *= (predicate["path"], predicate["value"]) != ("success", True)
            return f"{predicate.get('method', 'GET')} {predicate['url']}{sent}{wanted}"
        case "file_exists" | "file_absent":
            return f"{_quoted(predicate['path'])} {_CHECKED_FILES[kind]}"
        case _:
            fields = {key: value for key, value in predicate.items() if key != "type"}
            return f"{kind} {_compact(fields)}"


def _quoted(word: Any) -> str:
    text = word if isinstance(word, str) else _compact(word)
    is_plainer = "'" in text and set(text).isdisjoint('"\\$`!')
    return f'"{text}"' if is_plainer else shlex.quote(text)


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
