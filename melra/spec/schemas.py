"""JSON Schemas for editors, generated from the models: `python -m melra.spec.schemas DIR`."""

import json
import sys
from pathlib import Path
from typing import Any

from melra.policy.model import Policy
from melra.spec.definition import Definition
from melra.spec.request import Request
from melra.spec.validation import adapter_for

_DIALECT = "https://json-schema.org/draft/2020-12/schema"


def generate() -> dict[str, str]:
    """The text of each schema, by file name."""
    schemas = {}
    for name, shape in (("workflow", Definition), ("request", Request), ("policy", Policy)):
        schema = _tidy(adapter_for(shape).json_schema())
        schema["properties"]["$schema"] = {"type": "string"}
        if shape is Definition:
            schema["properties"]["nodes"]["minItems"] = 1
        schemas[f"{name}.schema.json"] = (
            json.dumps({"$schema": _DIALECT, **schema}, indent=2) + "\n"
        )
    return schemas


def _tidy(part: Any) -> Any:
    """Drops what pydantic adds for OpenAPI, and what varies between its versions."""
    if isinstance(part, list):
        return [_tidy(item) for item in part]
    if not isinstance(part, dict):
        return part
    return {
        key: _tidy(value)
        for key, value in part.items()
        if key not in ("title", "discriminator")
        and not (key == "default" and isinstance(value, dict))
    }


if __name__ == "__main__":
    for file_name, text in generate().items():
        Path(sys.argv[1], file_name).write_text(text)
