import os
import shlex
from dataclasses import replace

import pytest

from tests.effects.bench import terminal
from tests.support.documents import command


def lines(text):
    return [line.strip() for row in text.strip().splitlines() for line in row.split("|")]


def classify(bench, line, **fields):
    return bench.classify(command(*shlex.split(line), fields=fields))


READS = """
    pwd | echo --anything ../x | cat -n a b | ls -laR d | wc -l a | head -n 5 a | tail -20 a
    cat -- -f | rg /api/ | rg -n -e ../x -g *.py d | rg --files | git --version
    git status | git status --porcelain=v2 | git --no-pager log --oneline -5 | git diff HEAD~1 -- a
    git log --author ../me | git show HEAD:a | git branch | git branch --list x* | git tag -l v*
    git remote -v | git rev-parse --verify HEAD | git log main..topic
    head -n -5 a | tail -n +2 a | rg -e -x | rg -- -x | git grep -ne --x | git log --grep=--x -n 3
    git log -p -S word -- a | git log --format=%h%x09%an | git branch --sort=-committerdate
"""
CHANGES = """
    git | git branch x | git branch -m x | git branch -- x | git tag v1 | git remote add a b
    git diff --output=f | git diff --output f | git diff --out=f | git log --output=f
    git diff --ext-diff | git -c core.pager=x log | git -C d status | git grep -Ovim x | git stash
    git config a.b c | git commit -m status | git describe --dirty | git blame --contents x a
    rg --pre x y | rg --pre=x y | rg -z x | rg -L x | rg -f patterns | rg --hostname-bin=x y
    tail -f a | tail -nf -F a | tail --follow a | wc --files0-from=a | ls -RL | pwd x
    python3 --version | ./cat a | /bin/cat a | npm test
    git log -pn --output=f | git log --grep --output=f | git log --format -- --output=f
    git tag --list --sort -- --no-list v9 | git branch -l --format -- --no-list -M x
    git log --format=%G? | git tag --format=%(signature) | rg -g --pre=x y | rg -A -- --pre=x y
"""
DESTRUCTIVE = """
    git branch -D x | git branch -fD x | git branch --delete x | git tag -d v1 | git clean -fd
    git reset --hard | git -C d reset --hard | git --git-dir d stash drop | rm a | /bin/rm a
    git push -f | git push --force-with-lease=main | git push origin +main | git push origin :old
"""
OUTSIDE = """
    cat ../outside/secret | cat {secret} | cat a link/secret | cat -- ../x | ls .. | wc -l link
    head -n 1 {secret} | head -5c {secret} | tail -5c {secret} | head a -n {secret}
    rg x .. | rg -e x .. | rg -ie x .. | rg --regexp=x .. | rg --files ..
    git diff a {secret} | git show HEAD:../x | git diff a odd:link/secret | git log -- ..
"""


@pytest.mark.parametrize(
    ("line", "effect"),
    [(line, "read") for line in lines(READS)]
    + [(line, "mutate") for line in lines(CHANGES)]
    + [(line, "destructive") for line in lines(DESTRUCTIVE)],
)
def test_a_command_is_a_read_only_when_its_name_and_arguments_prove_it(bench, line, effect):
    found = classify(bench, line)
    assert (found.classification.effect, found.escape) == (effect, None)
    assert found.classification.target == f"command:{line.split()[0]}"


@pytest.mark.parametrize("line", lines(OUTSIDE))
def test_a_read_may_not_name_a_path_outside_the_workspace(bench, line):
    for name in ("link", "odd:link"):
        (bench.work / name).symlink_to(bench.outside)
    assert classify(bench, line.format(secret=bench.outside / "secret")).escape


def test_paths_are_taken_from_the_cwd(bench):
    assert classify(bench, "cat ../a", cwd="d").escape is None
    assert classify(bench, "cat ../../a", cwd="d").escape


def test_an_environment_of_its_own_makes_a_read_a_change(bench):
    assert classify(bench, "git diff", env={"GIT_DIR": "x"}).classification.effect == "mutate"


@pytest.mark.parametrize("on_path", ["work", "outside"])
def test_a_program_that_tasks_could_overwrite_is_not_proven_by_its_name(
    bench, monkeypatch, on_path
):
    (bench.work / "cat").touch(0o755)
    (bench.outside / "cat").symlink_to(bench.work / "cat")
    monkeypatch.setenv("PATH", f"{bench.root / on_path}{os.pathsep}{os.environ['PATH']}")
    assert classify(bench, "cat a").classification.effect == "mutate"


@pytest.mark.parametrize("kept", ["home", "policy_file"])
@pytest.mark.parametrize(
    ("line", "effect"),
    [
        ("rg x", "mutate"),
        ("rg x .", "mutate"),
        ("rg -g*.key x", "mutate"),
        ("rg -g --files x", "mutate"),
        ("ls -lR", "mutate"),
        ("git diff . d", "mutate"),
        ("rg x d", "read"),
        ("ls", "read"),
        ("git diff", "read"),
    ],
)
def test_a_search_that_would_enter_the_home_or_the_policy_is_no_read(bench, kept, line, effect):
    bench.workspace = replace(bench.workspace, **{kept: bench.work / "kept"})
    assert classify(bench, line).classification.effect == effect


INSTALLS = "npm install | npm ci | pnpm add x | npx x | uv sync | uv run x | pip3.12 install x"
AS_PIP = "-m pip | -mpip | -Im pip | -u -W error -X dev -m pip | -Wdefault -m pip.__main__"
ONLINE = "git push | git -C d fetch | git remote update | curl x | npm publish"
LOCAL = "npm test | uv run --offline a | git stash push | git commit -m fetch | echo install"


@pytest.mark.parametrize(
    ("line", "traits"),
    [(line, ("network", "package-install")) for line in lines(INSTALLS)]
    + [(f"python3 {how} install x", ("network", "package-install")) for how in lines(AS_PIP)]
    + [(f"python3 {how} -m pip install", ()) for how in lines("a.py | -c code | -Sc x | -m other")]
    + [(line, ("network",)) for line in lines(ONLINE)]
    + [(line, ()) for line in lines(LOCAL)],
)
def test_traits_follow_from_the_arguments(bench, line, traits):
    assert classify(bench, line).classification.traits == traits


@pytest.mark.parametrize(
    ("document", "effect"),
    [
        (terminal("start", command="cat"), "mutate"),
        (terminal("status", jobId="j"), "read"),
        (terminal("output", jobId="j"), "read"),
        (terminal("send", jobId="j", input="x"), "mutate"),
        (terminal("stop", jobId="j"), "mutate"),
    ],
)
def test_looking_at_a_job_is_a_read_and_anything_else_a_change(bench, document, effect):
    assert bench.classify(document).classification.effect == effect
