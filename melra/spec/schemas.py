"""JSON Schemas for editors, generated from the models: `python -m melra.spec.schemas DIR`."""

import json
import sys
from pathlib import Path
from typing import Any

from melra.policy.model import Policy
from melra.spec import bodies
from melra.spec.deferring import NODE_FIELDS
from melra.spec.definition import Definition
from melra.spec.request import Request
from melra.spec.shapes import children
from melra.spec.steps import schema as steps
from melra.spec.validation import adapter_for

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_EXPRESSION = {"type": "string", "pattern": r"\$\{\{"}
_RESTRICTIONS = {"enum", "pattern", "format"}


def generate() -> dict[str, str]:
    """The text of each schema, by file name."""
    schemas = {}
    for name, shape in (("workflow", Definition), ("request", Request), ("policy", Policy)):
        schema = _tidy(adapter_for(shape).json_schema())
        schema["properties"]["$schema"] = {"type": "string"}
        schema["patternProperties"] = {"^x-": {}}
        if shape is Definition:
            _allow_expressions(schema["$defs"])
            schema["properties"]["nodes"]["minItems"] = 1
            # A bare name declares a string.
            schema["$defs"]["Input"]["type"] = ["object", "null"]
        if shape is not Policy:
            _allow_a_lone_limit(schema)
            _allow_unquoted_text(schema["$defs"])
        if shape is Definition:
            _add_what_only_a_body_has(schema["$defs"])
            _add_the_short_form(schema)
        schemas[f"{name}.schema.json"] = (
            json.dumps({"$schema": _DIALECT, **schema}, indent=2) + "\n"
        )
    return schemas


def _add_the_short_form(schema: dict[str, Any]) -> None:
    schema["$defs"] |= steps.definitions(schema["$defs"])
    schema["properties"]["steps"] = steps.STEPS | {"description": "In order, in place of `nodes`."}
    schema["required"].remove("nodes")
    schema["oneOf"] = [{"required": ["steps"]}, {"required": ["nodes"]}]


def _add_what_only_a_body_has(definitions: dict[str, Any]) -> None:
    request, batch = definitions["Request"], definitions["ForEachNode"]["properties"]
    own = {key: batch[key] for key in bodies.OWN_KEYS}
    definitions["RequestOfAnItem"] = request | {"properties": request["properties"] | own}
    batch["body"]["items"] = {"$ref": "#/$defs/RequestOfAnItem"}


def _allow_expressions(definitions: dict[str, Any]) -> None:
    """Or an editor would flag `timeoutMs: ${{ inputs.wait }}` for not being a number."""
    for name, definition in definitions.items():
        for key, field in definition["properties"].items():
            is_fixed = name in ("Input", "RunBudget", "Limit", "Needs") or key in (
                "kind",
                "action",
                "type",
            )
            is_settable = not name.endswith("Node") or key in NODE_FIELDS
            text = field.get("anyOf", [field])[0]
            is_free_text = text.get("type") == "string" and not _RESTRICTIONS & set(text)
            if key == "when":
                field["anyOf"].append({"type": "boolean"})
            elif is_settable and not (is_fixed or is_free_text or "$ref" in json.dumps(field)):
                notes = {
                    each: field.pop(each) for each in ("description", "default") if each in field
                }
                definition["properties"][key] = {"anyOf": [field, _EXPRESSION], **notes}


def _allow_a_lone_limit(schema: dict[str, Any]) -> None:
    for each in (schema, *schema["$defs"].values()):
        options = each["properties"].get("limit", {}).get("anyOf", [{}])
        if one := options[0].get("items"):
            options.insert(0, one)


def _allow_unquoted_text(part: Any) -> None:
    """In a list or an object of strings, as in `args: [-n, 5]`."""
    for key, inner in children(part):
        if key in ("items", "additionalProperties") and inner == {"type": "string"}:
            inner["type"] = ["string", "number", "boolean"]
        _allow_unquoted_text(inner)


def _tidy(part: Any) -> Any:
    """Drops what pydantic adds for OpenAPI, and what varies between its versions."""
    if isinstance(part, list):
        return [_tidy(item) for item in part]
    if not isinstance(part, dict):
        return part
    return {
        key: _tidy(value)
        for key, value in part.items()
        if key not in ("title", "discriminator") and not (key == "default" and "$ref" in part)
    }


if __name__ == "__main__":
    for file_name, text in generate().items():
        Path(sys.argv[1], file_name).write_text(text)
