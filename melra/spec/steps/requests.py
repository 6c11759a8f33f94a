"""From a step that does something, to its request."""

import posixpath
import re
from typing import Any

from melra.document import MAX_DURATION_MS
from melra.errors import Problem
from melra.spec.shapes import children, join
from melra.spec.steps import keys
from melra.spec.steps.commands import words_of
from melra.spec.steps.parts import BadStep, Field, Part, Step, in_milliseconds
from melra.spec.written import as_whole

_COMMAND_TIMEOUT_MS = 3_600_000
_MAX_RETRIES = 999
_LONGEST_BACKOFF_MS = 5_000
_EXIT_0 = {"type": "exit_code", "value": 0}
_2XX = {"path": "success", "value": True}
# An id and a goal are shown to anyone, so they take only what is plainly no secret.
_PLAIN_WORD = re.compile(r"[^\W\d][^\W\d]{0,15}([.-][^\W\d]{1,12}){0,2}")
_ORIGIN = re.compile(r"(https?://[^/]+|\$\{\{[^}]*\}\})(?=/)")
_VARIABLE = re.compile(r"(?<!\S)\$\{?([A-Z][A-Z0-9_]+)\}?(?!\S)")
_OF_THE_CHANGE = re.compile("content-|if-|idempoten|x-(http-)?method", re.IGNORECASE)


def request_of(step: Step, problems: list[Problem]) -> Part:
    request = Part(step.path, {"goal": summary_of(step)})
    if step.kind == "request":
        if not isinstance(step.main.value, dict):
            raise BadStep(step.main.path, "must be a request, with a `goal` and an `operation`")
        request.data |= step.main.value
        request.origins[""] = step.main
    else:
        request.data["operation"] = request.adopt("operation", _operation(step))
    request.put("goal", step.get("name"))
    _add_evidence(request, step, problems)
    for key in ("approval", "limit", "repeatable"):
        request.put(key, step.get(key))
    _add_budget(request, step)
    return request


def summary_of(step: Step) -> str:
    """A word or two, such as `git tag`."""
    written = step.main.value
    if step.kind == "run":
        command, *args = [str(word.value) for word in words_of(step.main)]
        program = "run" if "$" in command else command.rpartition("/")[2][:40] or "run"
        return " ".join([program, *filter(_PLAIN_WORD.fullmatch, args[:1])])
    if step.kind not in keys.TASKS or not isinstance(written, str):
        return step.kind
    segments = reversed(written.partition("?")[0].rpartition("://")[2].split("/"))
    return " ".join([step.kind, *list(filter(_PLAIN_WORD.fullmatch, segments))[:1]])


def _operation(step: Step) -> Part:
    operation, fields = Part(step.main.path, {}), {}
    if step.kind == "run":
        operation.data |= {"kind": "terminal", "action": "run"}
        _add_command(operation, step)
        operation.data["timeoutMs"] = _COMMAND_TIMEOUT_MS
        fields = {"input": "stdin"}
    elif step.kind in keys.METHODS:
        operation.data |= {"kind": "http", "action": "request", "method": step.kind.upper()}
        fields = {"url": step.kind, "headers": "headers", "content": "body"}
        fields |= {"json": "json", "file": "file"}
        _refuse_habits_of_curl(step)
    elif step.kind == "call":
        operation.data |= {"kind": "python", "action": "call"}
        is_list = isinstance((step.get("with") or step.main).value, list)
        fields = {"function": "call", "args" if is_list else "kwargs": "with"}
    else:
        operation.data |= {"kind": "file", "action": step.kind}
        fields = {"path": step.kind, "content": "content", "encoding": "encoding"}
    for place, key in fields.items():
        operation.put(place, step.fields.get(key))
        operation.origins.setdefault(place, Field(None, join(step.path, key)))
    if step.kind in ("run", *keys.METHODS):
        _add_timeout(operation, "timeoutMs", step)
    return operation


def _refuse_habits_of_curl(step: Step) -> None:
    """Each would be sent as it stands, which nobody means."""
    data, body, headers = map(step.get, ("json", "body", "headers"))
    if data and isinstance(data.value, str) and data.value.lstrip().startswith(("{", "[")):
        remedy = "leave out the quotes, or send it as `body`"
        raise BadStep(data.path, f"is text, and would be sent as one JSON string; {remedy}")
    if body and isinstance(body.value, dict | list):
        raise BadStep(body.path, "must be text; for JSON, write `json`")
    for name, value in children(headers.value) if headers else ():
        if headers and (found := _VARIABLE.search(str(value))):
            remedy = f"write ${{{{ secrets.{found[1]} }}}}, or for text ${{{{ '$' }}}}{found[1]}"
            raise BadStep(
                join(headers.path, name), f"has {found[0]}, which is not expanded; {remedy}"
            )


def _add_command(part: Part, step: Step) -> None:
    command, *args = words_of(step.main)
    part.put("command", command)
    if args:
        part.put("args", step.main, [word.value for word in args])
        part.origins |= {join("args", at): word for at, word in enumerate(args)}
    for key in ("cwd", "env"):
        part.put(key, step.get(key))


def _add_timeout(part: Part, place: str, step: Step) -> None:
    if timeout := step.get("timeout"):
        duration = in_milliseconds(timeout)
        if isinstance(duration, int) and not 0 < duration <= MAX_DURATION_MS:
            raise BadStep(timeout.path, "must be from 1ms to 24h")
        part.put(place, timeout, duration)


def _add_budget(request: Part, step: Step) -> None:
    if step.kind not in ("run", *keys.METHODS):
        _add_timeout(request, "budget.maxDurationMs", step)
    retries, repeatable = step.get("retries"), step.get("repeatable")
    if retries is None:
        if repeatable and step.kind in ("run", "call"):  # Its failure is seldom a passing one.
            request.put("budget.maxRetries", repeatable, 0)
        return
    retries = retries._replace(value=as_whole(retries.value))
    if type(retries.value) is not int or not 0 <= retries.value <= _MAX_RETRIES:
        raise BadStep(retries.path, f"must be a whole number from 0 to {_MAX_RETRIES}")
    if retries.value and repeatable and repeatable.value is False:
        raise BadStep(retries.path, "would repeat a step that is not `repeatable`; remove one")
    if retries.value:
        request.put("repeatable", retries, True)
    request.put("budget.maxRetries", retries)
    request.put("budget.maxSteps", retries, retries.value + 1)
    # Each attempt is to have the whole of its timeout.
    each_ms = request.data["operation"].get("timeoutMs", 30_000) if step.kind != "request" else None
    if isinstance(each_ms, int) and "maxDurationMs" not in request.data["budget"]:
        in_all_ms = max(120_000, (each_ms + _LONGEST_BACKOFF_MS) * (retries.value + 1))
        request.put("budget.maxDurationMs", retries, min(in_all_ms, MAX_DURATION_MS))


def _add_evidence(request: Part, step: Step, problems: list[Problem]) -> None:
    expected = step.get("expect")
    if expected and type(expected.value) is int and step.kind in ("run", *keys.METHODS):
        tested = _EXIT_0 if step.kind == "run" else {"type": "result_equals", "path": "status"}
        request.put("requiredEvidence", expected, [{**tested, "value": expected.value}])
    elif expected and isinstance(expected.value, dict):
        request.put("requiredEvidence", expected, [expected.value])
        request.origins["requiredEvidence[0]"] = expected
    elif expected:
        request.put("requiredEvidence", expected)
    elif step.kind == "run":
        request.data["requiredEvidence"] = [dict(_EXIT_0)]
    elif step.kind in keys.METHODS and step.kind != "get":
        request.data["requiredEvidence"] = [{"type": "result_equals", **_2XX}]

    checks = [_check(check, step, problems)] if (check := step.get("check")) else []
    if created := step.get("creates"):
        checks.append(exists := Part(created.path, {"type": "file_exists"}))
        cwd = step.get("cwd")
        exists.put("path", created, cwd and posixpath.join(str(cwd.value), str(created.value)))
    if checks:
        adopted = [request.adopt(join("reconciliation", at), p) for at, p in enumerate(checks)]
        request.data["reconciliation"] = adopted


def _check(given: Field, of: Step, problems: list[Problem]) -> Part:
    if str(given.value).startswith(("http://", "https://")):
        raise BadStep(given.path, "is a URL; write {get: URL}")
    if not isinstance(given.value, dict):
        step = Step(given.path, "run", {"run": given})
    elif "type" in given.value:
        return Part(given.path, given.value, {"": given})
    else:
        step = Step.read(given, problems, keys.OF_A_CHECK)
    if step.kind == "run":
        check = Part(given.path, {"type": "command_succeeds"})
        _add_command(check, in_the_setting_of(of, step))
        check.put("exitCode", step.get("exit"))
    else:
        check = Part(given.path, {"type": "http_resource_matches", **_2XX})
        check.put("url", step.main)
        if status := step.get("status"):
            if type(status.value) is not int:
                raise BadStep(status.path, "must be a number, such as 404")
            check.data |= {"path": "status", "value": status.value}
        check.put("headers", in_the_setting_of(of, step).get("headers"))
    _add_timeout(check, "timeoutMs", step)
    return check


def in_the_setting_of(step: Step, other: Step) -> Step:
    """A step's check or undo runs where it does, and is let in by the same server as it is."""
    shared = {key: each for key in ("cwd", "env") if (each := step.get(key))}
    headers, origin = step.get("headers"), _origin_of(step)
    if headers and isinstance(headers.value, dict) and origin and origin == _origin_of(other):
        kept = {name: v for name, v in headers.value.items() if not _OF_THE_CHANGE.match(name)}
        shared["headers"] = Field(kept or None, headers.path)
    return other.under(shared)


def _origin_of(step: Step) -> Any:
    found = _ORIGIN.match(str(step.main.value)) if step.kind in keys.METHODS else None
    return found and found[0].replace(" ", "")
