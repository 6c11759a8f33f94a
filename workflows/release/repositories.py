"""A git repository of the project beside this file, and a bare one as its origin."""

import shutil
import subprocess
from pathlib import Path


def make_repositories(project: Path, origin: Path) -> None:
    shutil.copytree(Path(__file__).with_name("project"), project, dirs_exist_ok=True)
    git(project, "init", "--bare", origin)
    git(project, "init")
    git(project, "config", "user.name", "Example")
    git(project, "config", "user.email", "example@example.invalid")
    git(project, "config", "tag.gpgSign", "false")
    git(project, "remote", "add", "origin", origin)
    git(project, "add", ".")
    git(project, "commit", "--no-gpg-sign", "--message", "Begin")
    git(project, "push", "origin", "HEAD")


def tags(repository: Path) -> list[str]:
    return git(repository, "tag").split()


def git(repository: Path, *arguments: str | Path) -> str:
    argv = ["git", "-C", repository, *arguments]
    return subprocess.run(argv, capture_output=True, text=True, check=True).stdout
