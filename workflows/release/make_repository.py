"""`make_repository.py DIR` makes DIR/project, its DIR/origin.git, and DIR/policy.json."""

import shutil
import subprocess
import sys
from pathlib import Path

TEST = """\
import unittest


class Arithmetic(unittest.TestCase):
    def test_sums(self):
        self.assertEqual(1 + 1, 2)
"""

top = Path(sys.argv[1]).absolute()
project = top / "project"
project.mkdir(parents=True)
(project / "test_project.py").write_text(TEST)
author = ["-c", "user.name=Example", "-c", "user.email=example@example.invalid"]
for arguments in (
    ["init", "--quiet", "--bare", str(top / "origin.git")],
    ["init", "--quiet"],
    ["add", "."],
    [*author, "-c", "commit.gpgsign=false", "commit", "--quiet", "--message", "Begin"],
    ["remote", "add", "origin", str(top / "origin.git")],
):
    subprocess.run(["git", *arguments], cwd=project, check=True)
# Its paths start from its own folder.
shutil.copy(Path(__file__).with_name("policy.json"), top)
print(project)
