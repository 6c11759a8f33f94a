"""The docs' generated pages are current, their links lead somewhere, and their JSON is accepted."""

import json
import re
import runpy

import pytest

from tests.support.machine import ROOT

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("workflows/**/*.md")]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_state_diagrams_are_current():
    generator = runpy.run_path(ROOT / "docs" / "generate.py")
    assert generator["PAGE"].read_text() == generator["render"](), "run `make generate`"


def test_every_link_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {path}#{anchor}"


@pytest.mark.parametrize("text", [text for page in PAGES for text in blocks(page, "json")])
def test_json_in_the_docs_is_a_valid_definition_or_policy(machine, text):
    if "nodes" in json.loads(text):
        assert machine.melra("workflow", "validate", machine.save(text))["valid"]
    else:
        machine.policy(**json.loads(text))
        read = {"goal": "look", "operation": {"kind": "file", "action": "stat", "path": "a"}}
        decided = machine.melra("policy", "test", input=json.dumps(read))
        assert decided["decision"]["outcome"] == "allow"
