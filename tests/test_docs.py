"""The docs' generated pages are current, their links lead somewhere, and their code runs."""

import json
import re
import runpy
import sys

import pytest
from jsonschema import Draft202012Validator

import melra
from melra.spec.source import load_file
from tests.engine.harness import QuickMachine
from tests.support.documents import file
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


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(text, id=f"{page.name}-{language}-{number}")
        for page in PAGES
        for language in ("json", "yaml")
        for number, text in enumerate(blocks(page, language))
    ],
)
def test_a_document_in_the_docs_satisfies_the_engine_and_an_editor(tmp_path, text):
    machine, path = QuickMachine(tmp_path), tmp_path / "document"
    path.write_text(text)
    document = load_file(path)
    kind = "workflow" if "nodes" in document else "request" if "goal" in document else "policy"
    schema = json.loads((ROOT / "schemas" / f"{kind}.schema.json").read_text())
    Draft202012Validator(schema).validate(document)
    if kind == "workflow":
        assert machine.melra("workflow", "validate", path)["valid"]
    elif kind == "request":
        assert machine.melra("policy", "test", "--request", path)["decision"]["outcome"] != "deny"
    else:
        machine.env["MELRA_POLICY"] = str(path)
        decided = machine.melra("policy", "test", "--request", machine.save(file("stat", "a")))
        assert decided["decision"]["outcome"] == "allow"


def run_session(machine, session):
    """Each command's output must hold the lines under it. `...` stands for any text."""
    for command, expected in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.MULTILINE):
        done = machine.call("-c", f"{command} 2>&1; true", program=["sh"])
        output = done.stdout + done.stderr
        assert expected or not output, f"{command}\n{output}"
        for line in expected.splitlines():
            pattern = ".*".join(map(re.escape, line.strip().split("...")))
            assert re.search(pattern, output), f"{command}\nwanted: {line}\n{output}"


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if blocks(p, "python") or p.name in ("expressions.md", "memory.md")],
    ids=lambda p: p.name,
)
def test_the_code_on_a_page_runs_from_top_to_bottom(machine, page):
    """A block that begins with a file's name is saved as that file. Other Python is a script."""
    del machine.env["MELRA_HOME"]
    found = re.findall(
        r"^```(python|yaml|console)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE
    )
    for language, text in found:
        if language == "console":
            run_session(machine, text)
        elif named := re.match(r"# (\w+\.(?:py|yaml))\n", text):
            (machine.work / named[1]).write_text(text)
        elif language == "python":
            done = machine.call("-c", text, program=[sys.executable])
            assert done.returncode == 0, done.stderr


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs" / "python.md").read_text()
    methods = [name for name in vars(melra.Engine) if not name.startswith("_")]
    names = [name for name in [*melra.__all__, *methods] if not name.startswith("_")]
    assert [name for name in names if not re.search(rf"[`.@]{name}\b", reference)] == []
