"""Each page is followed from top to bottom, in a scratch repository that has the examples.

A block that begins with a file's name is saved as that file, unless it quotes one of the examples,
which have tests of their own. Any other is run. In a `console` block the whole output is compared,
except for its spacing: `...` stands for any text, and eight hex digits for the start of an id.
"""

import json
import re
import shutil
import sys

import pytest
from jsonschema import Draft202012Validator

from melra.spec.source import load_file
from tests.docs.pages import PAGES, blocks, name_of
from tests.docs.shell import Shell
from tests.engine.harness import QuickMachine
from tests.support import postgres
from tests.support.documents import file
from tests.support.machine import ROOT, require

# What a test cannot run, and why. test_references.py checks the names in these.
PAGES_NOT_RUN = {
    "docs/deployment.md": "sets up a real host as root, builds a container, and probes that host",
}
COMMANDS_NOT_RUN = {
    r"apt-get |pip install |python3 -m venv |git clone ": "installs from the network",
    r"make |\.ci/run|\.venv/bin/": "is this suite, a linter, a benchmark or the crash harness",
}

# What a page takes for granted.
A_STORE = "melra workflow plan workflows/restart-safe.yaml"
GIVEN = {
    "docs/agents.md": "mkdir -p ~/code/shop",
    "docs/observing.md": "touch pipeline.py",
    "docs/postgres.md": f"touch pipeline.py && {A_STORE}",
    "docs/upkeep.md": f"mkdir ~/backups ~/keys && {A_STORE}",
    "docs/worker.md": "touch pipeline.py",
}
A_REPOSITORY = """
git init --quiet && git config user.name Ada && git config user.email ada@example.invalid &&
git commit --quiet --allow-empty --message Begin
"""

DONE_OR_WAITING = (0, 3, 4)
ID = r"\b[0-9a-f]{8}\b"


class Reader:
    def __init__(self, root):
        require("git")
        port = postgres.free_port()
        self._stand_ins = {":7457": f":{port}", ":9464": ":0"}
        self.machine = machine = QuickMachine(root)
        shutil.copytree(ROOT / "workflows", machine.work / "workflows")
        # No real agent app or browser may be started.
        (claude := root / "bin" / "claude").parent.mkdir()
        claude.write_text('#!/bin/sh\necho claude "$@"\n')
        claude.chmod(0o755)
        del machine.env["MELRA_HOME"], machine.env["MELRA_WORKSPACE"]
        machine.env |= {
            "PATH": f"{claude.parent}:{machine.env['PATH']}",
            "BROWSER": "true",
            "TERM": "dumb",
            "MELRA_HTTP_PORT": str(port),
            "EXAMPLES": str(machine.work / "workflows"),
        }

    def prepare(self, script):
        self.machine.call("-ec", script, program=["sh"], check=True)

    def follow(self, block):
        if block.file and block.file.startswith("workflows/"):
            assert block.text.partition("\n")[2] in (ROOT / block.file).read_text()
        elif block.language in ("yaml", "json"):
            self._use_document(block)
        elif block.language == "python" and block.file:
            (self.machine.work / block.file).write_text(block.text)
        elif block.language == "python":
            done = self.machine.call("-c", block.text, program=[sys.executable])
            assert done.returncode == 0, done.stderr
        else:
            self._type(block)

    def _use_document(self, block):
        machine = self.machine
        (path := machine.work / (block.file or f"document.{block.language}")).write_text(block.text)
        document = load_file(path)
        kind = "workflow" if "name" in document else "request" if "goal" in document else "policy"
        schema = json.loads((ROOT / "schemas" / f"{kind}.schema.json").read_text())
        Draft202012Validator(schema).validate(document)
        if kind == "policy":
            machine.env["MELRA_POLICY"] = str(path)
            decided = machine.melra("policy", "test", "--request", machine.save(file("stat", "a")))
            assert decided["decision"]["outcome"] == "allow"
            del machine.env["MELRA_POLICY"]
        elif not block.file:
            words = ["workflow", "run"] if kind == "workflow" else ["run", "--request"]
            machine.melra(*words, path, "--yes")

    def _type(self, block):
        with Shell(self.machine) as shell:
            if url := re.search(r"postgresql://\S+", block.text):
                if not postgres.programs():
                    pytest.skip(postgres.INSTALL)
                self._stand_ins[url[0]] = shell.enter_context(postgres.Cluster(fsync=True)).url()
            for command, shown in block.commands:
                if any(re.match(pattern, command) for pattern in COMMANDS_NOT_RUN):
                    assert shown is None, f"nothing checks the output of: {command}"
                else:
                    self._run(shell, command, shown)

    def _run(self, shell, command, shown):
        if command.startswith("curl "):
            require("curl")
        for written, real in self._stand_ins.items():
            command = command.replace(written, real)
        code, output = shell.run(command)
        said = f"$ {command}\n{output}\nexit {code}"
        if shown is None:
            stated = re.search(r"#.* exit (\d+)", command)
            assert code in ([int(stated[1])] if stated else DONE_OR_WAITING), said
        else:
            ids = match(shown, output)
            assert ids is not None, said
            self._stand_ins |= ids


def match(shown, output):
    """If the output is as shown, the real id for each one that is shown."""
    pieces = [re.escape(" ".join(piece.split())) for piece in shown.split("...")]
    pattern = re.sub(ID, lambda _: f"({ID})", ".*?".join(pieces))
    found = re.fullmatch(pattern, " ".join(output.split()))
    return found and dict(zip(re.findall(ID, shown), found.groups(), strict=True))


def code_of(page):
    """A Mermaid block is a picture."""
    return [block for block in blocks(page) if block.language != "mermaid"]


WITH_CODE = [page for page in PAGES if code_of(page)]


@pytest.mark.parametrize("page", WITH_CODE, ids=name_of)
def test_every_block_is_of_a_sort_that_is_run(page):
    code = code_of(page)
    for number, block in enumerate(code, 1):
        assert block.language in ("python", "yaml", "json", "sh", "console"), block.text
        if block.file and not block.file.startswith("workflows/"):
            use = rf"{block.file}|import {block.file.removesuffix('.py')}"
            assert any(re.search(use, later.text) for later in code[number:]), block.file


@pytest.mark.parametrize(
    "page", [page for page in WITH_CODE if name_of(page) not in PAGES_NOT_RUN], ids=name_of
)
def test_a_page_can_be_followed_from_top_to_bottom(tmp_path, page):
    reader = Reader(tmp_path)
    reader.prepare(A_REPOSITORY + GIVEN.get(name_of(page), ""))
    for block in code_of(page):
        reader.follow(block)


@pytest.mark.parametrize(
    ("shown", "output", "ids"),
    [
        ("one  two\n", "one\r\ntwo", {}),
        ("one\n...\ntask 0123abcd...\n", "one two task 89abcdef-01", {"0123abcd": "89abcdef"}),
        ("one\n", "one two", None),
        ("two\n...\none\n", "one two", None),
        ("", "one", None),
    ],
)
def test_output_is_compared_whole_and_in_order(shown, output, ids):
    assert match(shown, output) == ids
