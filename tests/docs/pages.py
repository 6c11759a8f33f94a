"""The manual's pages, and the code in them."""

import re
from dataclasses import dataclass

from tests.support.machine import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("workflows/**/*.md")])
FENCED = re.compile(r"^ *(`{3,}|~{3,})([^\n]*)\n(.*?)^ *\1$", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Block:
    language: str
    text: str

    @property
    def file(self):
        """The name that a comment on its first line gives it."""
        named = re.match(r"# ([\w/-]+\.(?:py|yaml))\n", self.text)
        return named and named[1]

    @property
    def commands(self):
        """Each with the output that is shown under it, which is None in an `sh` block."""
        text = self.text.replace("\\\n", "")
        if self.language == "sh":
            return [(line, None) for line in re.findall(r"^[^#\n].*", text, re.MULTILINE)]
        if self.language == "console":
            assert text.startswith("$ "), f"no command gives this output:\n{text}"
            return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE)
        return []


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page):
    return [Block(language, text) for _, language, text in FENCED.findall(page.read_text())]


def prose(page):
    return FENCED.sub("", page.read_text())


def snippets(page):
    """Whatever stands in backticks, and each command of a block without its comment."""
    inline = [" ".join(span.split()) for _, span in re.findall(r"(`+)(.+?)\1", prose(page), re.S)]
    commands = [command for block in blocks(page) for command, _ in block.commands]
    return inline + [command.partition(" # ")[0] for command in commands]
