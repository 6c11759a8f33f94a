"""The short form, for an editor. It refers to the long form's schemas where they fit."""

from collections.abc import Collection, Mapping
from typing import Any

from melra.spec.definition import MAX_CONCURRENCY, NODE_ID
from melra.spec.steps import keys

_Schema = dict[str, Any]
_EXPRESSION = {"type": "string", "pattern": r"\$\{\{"}
_TEXT = {"type": ["string", "number", "boolean"]}
_WORDS = {"type": "array", "items": _TEXT, "minItems": 1}
_TEXTS = {"anyOf": [{"type": "object", "additionalProperties": _TEXT}, _EXPRESSION]}
_DURATION = {"type": "string", "pattern": r"^([0-9.]+ ?(ms|[smhdw]) ?)+$|\$\{\{"}
_SWITCH = {"anyOf": [{"type": "boolean"}, _EXPRESSION]}


def _named(name: str) -> _Schema:
    return {"$ref": f"#/$defs/{name}"}


def _any_of(*options: _Schema) -> _Schema:
    return {"anyOf": list(options)}


STEPS = {"type": "array", "items": _named("Step"), "minItems": 1}


def definitions(long_form: Mapping[str, _Schema]) -> dict[str, _Schema]:
    table = long_form["Table"]
    keyed = {**table["properties"], "key": _TEXT, "items": {"type": ["string", "array"]}}
    fields = _fields(long_form["Request"]["properties"], {**table, "properties": keyed})
    return {
        "Step": _one_of(keys.BY_KIND, fields),
        "Undo": _one_of(keys.IN_AN_UNDO, fields),
        "Check": _one_of(keys.OF_A_CHECK, fields),
    }


def _one_of(kinds: Mapping[str, Collection[str]], fields: Mapping[str, _Schema]) -> _Schema:
    known = dict.fromkeys(key for kind, its_keys in kinds.items() for key in (kind, *its_keys))
    return {
        "type": "object",
        "properties": {key: fields[key] for key in known},
        "additionalProperties": False,
        "anyOf": [{"required": [kind]} for kind in kinds],
        "dependentSchemas": {
            kind: {"propertyNames": {"enum": [kind, *its_keys]}} for kind, its_keys in kinds.items()
        },
    }


def _fields(request: Mapping[str, _Schema], table: _Schema) -> dict[str, _Schema]:
    predicate = request["requiredEvidence"]["items"]
    described: dict[str, tuple[_Schema, str]] = {
        "run": (_any_of(_TEXT, _WORDS), "A command. It is split into words; no shell sees it."),
        "env": (_TEXTS, "Added to the command's small, fixed environment."),
        "cwd": (_TEXT, "A folder in the workspace."),
        "stdin": (_TEXT, "Text for the command."),
        **{each: ({"type": "string"}, f"A URL to {each.upper()}.") for each in keys.METHODS},
        "headers": (_TEXTS, "To send."),
        "json": ({}, "The body, as any JSON value."),
        "body": (_TEXT, "The body, as text."),
        "file": (_TEXT, "The body, from a file in the workspace."),
        "read": (_TEXT, "A file in the workspace."),
        "write": (_TEXT, "A file in the workspace, to get `content`."),
        "content": (_TEXT, "The whole file."),
        "encoding": ({"type": "string"}, "`utf8` by default, or `base64`. A read takes others."),
        "call": ({"type": "string"}, "A Python step."),
        "with": (_any_of({"type": ["object", "array"]}, _EXPRESSION), "Its arguments."),
        "request": (_named("Request"), "Any request of the long form."),
        "ask": (_TEXT, "A question. The answer is at `result.value`."),
        "choices": (_WORDS, "If given, the only answers."),
        "sleep": (_DURATION, "A wait that outlives the process, as in 5m."),
        "receive": (_TEXT, "The topic of a message. Its value is at `result.value`."),
        "steps": (STEPS, "A group, in order."),
        "parallel": (STEPS, "Steps that run side by side."),
        "id": ({**_TEXT, "pattern": NODE_ID}, "By which later steps read it, as steps.ID.result."),
        "name": (_TEXT, "What it is for, in words."),
        "when": ({"type": ["string", "boolean"]}, "An expression. If false, it is skipped."),
        "timeout": (_DURATION, "As in 30s. For a command, an hour by default."),
        "onFailure": ({"enum": ["fail", "continue"]}, "What becomes of the run."),
        "approval": (_SWITCH, "Ask in its own turn, whatever the policy says."),
        "limit": (request["limit"], "One limit on concurrency or rate, or a list."),
        "repeatable": (_SWITCH, "It is safe to do twice."),
        "retries": (
            {"type": "integer", "minimum": 0},
            "Implies `repeatable`.",
        ),
        "check": (
            _any_of(_TEXT, _WORDS, _named("Check"), predicate),
            "A command or a `get` that says whether this has landed: exit 0 or a 2xx for yes.",
        ),
        "creates": (_TEXT, "A path that exists once this has landed."),
        "expect": (
            _any_of({"type": "integer"}, predicate, request["requiredEvidence"]),
            "Evidence, in place of exit 0 or a 2xx.",
        ),
        "undo": (
            _any_of(_TEXT, _WORDS, _named("Undo")),
            "A command or a step, for when the run fails. For a `write`, also `restore`.",
        ),
        "for": (_any_of({"type": ["string", "array"]}, table), "An expression, a list or a table."),
        "key": (_TEXT, "The column or field that names an item."),
        "concurrency": (
            {"type": "integer", "minimum": 1, "maximum": MAX_CONCURRENCY},
            "Items at a time; 1 by default.",
        ),
        "finish": ({"type": "boolean"}, "If false, it stops at the first item that fails."),
        "exit": ({"type": "integer"}, "The exit code that means yes; 0 by default."),
        "status": ({"type": "integer"}, "The status that means yes; by default any 2xx."),
        "rate": ({"type": "string"}, "The most items, as in 5/s or 100/15m."),
    }
    return {key: {**schema, "description": text} for key, (schema, text) in described.items()}
