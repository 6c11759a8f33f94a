import os

import pytest

from melra.errors import InvalidDocument, Problem
from melra.spec.policy_file import read_policy
from melra.spec.source import located
from melra.spec.suggestions import nearest

YAML = """\
# why
x-base: &base
  goal: g
  env: {a.b: 1}
nodes:
  - id: a
    args:
      - one
      - two
  - <<: [*base]
    goal: own
  - request: *base
"""
JSON = """
{"text": "a \\" ] }", "nodes": [
\t{"id": "a"},
\t{"\\u0069d":
\t\t"b", "args": [1,
\t\t2]}
]}"""
REQUEST = "goal: Look\noperation:\n  kind: file\n  action: list\n  path: .\n  recursve: true\n"


def line_of(path, where, source=None):
    with pytest.raises(InvalidDocument) as caught, located(path):
        raise InvalidDocument(source or str(path), [Problem("a_code", where, "is wrong")])
    return caught.value.problems[0].line


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-16", "\r")])
@pytest.mark.parametrize(
    ("name", "where", "line"),
    [
        ("f.yaml", "name", 2),
        ("f.yaml", "nodes[0].args", 7),
        ("f.yaml", "nodes[0].args[1]", 9),
        ("f.yaml", "nodes[0].request.goal", 6),
        ("f.yaml", "nodes[1].goal", 11),
        ("f.yaml", "nodes[1].env.a.b", 4),
        ("f.yaml", "nodes[2].request.goal", 3),
        ("f.yaml", "nodes[2].request.operation", 12),
        ("f.json", "", 2),
        ("f.json", "nodes[0].request", 3),
        ("f.json", "nodes[1].id", 4),
        ("f.json", "nodes[1].args[1]", 6),
    ],
)
def test_a_path_gets_its_line_or_its_ancestors(tmp_path, name, where, line, encoding, newline):
    text = YAML if name == "f.yaml" else JSON
    (tmp_path / name).write_text(text, encoding=encoding, newline=newline)
    assert line_of(tmp_path / name, where) == line


def test_the_problems_of_another_document_pass_untouched(tmp_path):
    (tmp_path / "f.yaml").write_text(YAML)
    assert line_of(tmp_path / "f.yaml", "nodes", source="the policy") is None


def test_a_file_that_cannot_be_read_again_keeps_its_problems(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert line_of(tmp_path / "pipe", "nodes") is None
    assert line_of(tmp_path / "gone.yaml", "nodes") is None


def test_a_request_is_located_in_a_file_and_on_stdin(machine):
    (path := machine.work / "look.YML").write_text(REQUEST)
    expected = "line 6: operation.recursve: unknown key. Did you mean 'recursive'?"
    from_file = machine.call("run", "--request", str(path)).stderr
    assert f"look.YML: {expected}" in " ".join(from_file.split())
    assert f"stdin: {expected}" in machine.call("policy", "test", input=REQUEST).stderr
    mended = REQUEST.replace("recursve", "recursive")
    assert machine.melra("run", input=mended)["task"]["status"] == "verified_success"


def test_a_policy_may_be_yaml_and_is_located(tmp_path):
    (path := tmp_path / "policy.yaml").write_text("version: 1.10\nx-note: a\nsandbox: off\n")
    assert (read_policy(path).version, read_policy(path).sandbox) == ("1.10", "off")
    path.write_text("version: 1\nallowLocalhost: no\n")
    with pytest.raises(InvalidDocument, match=r"yaml: line 2: allowLocalhost: must be true or f"):
        read_policy(path)


@pytest.mark.parametrize(
    ("word", "meant"),
    [
        *(("depends_on", "dependsOn"), ("dependson", "dependsOn"), ("Needs", "dependsOn")),
        *(("on_failure", "onFailure"), ("continue-on-error", "onFailure"), ("if", "when")),
    ],
)
def test_another_tools_word_leads_to_ours(word, meant):
    assert nearest(word, ["id", "type", "dependsOn", "after", "when", "onFailure"]) == meant
