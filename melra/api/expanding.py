"""A definition's file in the long form, as a file that plans the same run."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from melra.errors import InvalidDocument
from melra.shown import Json
from melra.spec.compiler import compile_definition
from melra.spec.definition import Definition
from melra.spec.inputs import tidied
from melra.spec.source import load_file, located
from melra.spec.steps import expand
from melra.spec.written import as_text_where_wanted, without_schema


class _Dumper(yaml.SafeDumper):
    """It knows YAML 1.1, so it is told to quote whatever could be a number in 1.2."""


_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?\.?\d\S*\Z"), None)


def long_form_of(path: Path) -> Json:
    with located(path):
        raw = load_file(path)
        if problems := compile_definition(raw, lambda part, where: [])[1]:
            raise InvalidDocument(str(path), problems)
    raw = without_schema(raw)
    long_form = as_text_where_wanted(Definition, expand(raw).definition if "steps" in raw else raw)
    inputs = {"inputs": tidied(raw["inputs"])} if "inputs" in raw else {}
    return dict(json.loads(json.dumps(long_form | inputs)))


def as_yaml(document: Any) -> str:
    return yaml.dump(
        document,
        None,
        _Dumper,
        default_flow_style=None,
        width=100,
        allow_unicode=True,
        sort_keys=False,
    )
