"""A tool's input schema, in the plain part of JSON Schema that every model's host takes."""

from typing import Any

from melra.server.tools.tool import Tool
from melra.shown import Json
from melra.spec.validation import adapter_for

# Spelled out in each kind of node, these would fill a model's context several times over.
_IN_BRIEF = {
    "Request": {"type": "object", "description": "A request, exactly as melra_plan takes it."},
    "predicate": {"type": "object", "description": "One item, as in a request's requiredEvidence."},
}
_DROPPED = ("title", "discriminator", "$defs")


def input_schema(tool: Tool) -> Json:
    schema = _plain(tool.shape, {})
    in_full = {name: _plain(shape, _IN_BRIEF) for name, shape in tool.checks_itself.items()}
    return schema | {"properties": schema.get("properties", {}) | in_full}


def _plain(shape: Any, in_brief: dict[str, Json]) -> Json:
    whole = adapter_for(shape).json_schema()
    definitions = whole.get("$defs", {}) | in_brief

    def simplified(part: Json) -> Json:
        notes = {key: value for key, value in part.items() if key not in ("$ref", "anyOf")}
        if "$ref" in part:
            notes.pop("default", None)
            return simplified(definitions[part["$ref"].rpartition("/")[2]] | notes)
        if "anyOf" in part:
            # Leaving a key out says all that null would.
            (only,) = (each for each in part["anyOf"] if each != {"type": "null"})
            return simplified(only | notes)
        if in_brief and "result_equals" in part.get("discriminator", {}).get("mapping", ()):
            return in_brief["predicate"]
        kept = (
            each for each in part.items() if each[0] not in _DROPPED and each != ("default", None)
        )
        return dict(rewritten(*each) for each in kept)

    def rewritten(key: str, value: Any) -> tuple[str, Any]:
        match key:
            case "const":
                return "enum", [value]
            case "oneOf":
                return "anyOf", [simplified(each) for each in value]
            case "properties":
                return key, {
                    name: simplified(each) for name, each in value.items() if _is_offered(each)
                }
            case "items" | "additionalProperties" if isinstance(value, dict):
                return key, simplified(value)
        return key, value

    return simplified(whole)


def _is_offered(field: Json) -> bool:
    """A client may declare neither a limit nor needs."""
    options = [each.get("items", each) for each in field.get("anyOf", ())]
    return {"$ref": "#/$defs/Limit"} not in options and {"$ref": "#/$defs/Needs"} not in options
