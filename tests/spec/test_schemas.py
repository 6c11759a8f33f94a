import json

import pytest
from jsonschema import Draft202012Validator

from melra.policy.model import Policy
from melra.spec.request import Request
from melra.spec.schemas import generate
from melra.spec.validation import validate
from tests.spec.samples import DEFINITION, POLICY, REMOVED, REQUEST, changed, compiled, places
from tests.support.machine import ROOT

SCHEMAS = ROOT / "schemas"
SAMPLES = {"workflow": DEFINITION, "request": REQUEST, "policy": POLICY}
# Rules that span fields or nodes, and the format of a time, are beyond the schemas.
BEYOND = ("give either", "is required for", "belongs to", "no node is", "time")


def validator(name):
    return Draft202012Validator(json.loads((SCHEMAS / f"{name}.schema.json").read_text()))


def loader_problems(name, raw):
    if name == "workflow":
        return compiled(raw)[1]
    return validate(Request if name == "request" else Policy, raw, "invalid")[1]


def spoiled(raw):
    for keys in places(raw):
        for value in (REMOVED, None, -1, "", [{}]):
            yield keys, changed(raw, keys, value)
        if isinstance(keys[-1], str):
            yield keys, changed(raw, (*keys[:-1], "unknown"), "x")


def test_the_published_schemas_are_current():
    published = {path.name: path.read_text() for path in SCHEMAS.iterdir()}
    assert published == generate(), "regenerate with: python -m melra.spec.schemas schemas"


@pytest.mark.parametrize("name", SAMPLES)
def test_each_schema_is_valid_and_accepts_a_document_that_names_it(name):
    Draft202012Validator.check_schema(validator(name).schema)
    assert list(validator(name).iter_errors({"$schema": "x", **SAMPLES[name]})) == []
    assert loader_problems(name, SAMPLES[name]) == []


def documents():
    yield from (("request", REQUEST), ("policy", POLICY))
    yield "workflow", {**DEFINITION, "nodes": [{"id": "a", "type": "checkpoint"}]}
    target = {"id": "look", "request": DEFINITION["nodes"][0]["request"]}
    for each in DEFINITION["nodes"][1:]:
        if each["id"] != "change":
            each = {
                **each,
                "dependsOn": [],
                **({"forNodeId": "look"} if "forNodeId" in each else {}),
            }
            yield "workflow", {"name": "n", "nodes": [each, target]}


@pytest.mark.parametrize(("name", "sample"), list(documents()))
def test_the_schema_and_the_loader_agree_on_every_small_change(name, sample):
    schema = validator(name)
    assert loader_problems(name, sample) == []
    for keys, raw in spoiled(sample):
        if keys[:2] == ("nodes", 1):
            continue
        found = loader_problems(name, raw)
        if schema.is_valid(raw):
            assert all(any(rule in p.message for rule in BEYOND) for p in found), (keys, found)
        elif not found:
            # The loader alone takes a number for its text.
            assert schema.is_valid(changed(raw, keys, "-1")), keys
            assert raw == changed(sample, keys, -1), keys
