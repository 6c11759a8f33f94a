"""`make wheel-check`: the wheel is built from the sdist, installed, and used.

It downloads packages, so its name keeps it out of `make test`.
"""

import json
import os
import re
import sys
import tarfile
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

import melra
from tests.packaging.installed import Installed, install, succeed
from tests.support.browser import chromium_path
from tests.support.documents import file, request
from tests.support.machine import ROOT
from tests.support.server import HttpServer
from workflows.computer.desktop import what_is_missing

pytestmark = pytest.mark.timeout(600)

EXAMPLES = ROOT / "workflows"
NAME = f"melra-{melra.__version__}"


def files_under(folder):
    found = (each for each in folder.rglob("[!.]*") if each.is_file())
    return {str(each.relative_to(folder)) for each in found if "__pycache__" not in each.parts}


def operating(machine, kind, action):
    return ["run", "--request", machine.save(request({"kind": kind, "action": action}))]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    succeed(sys.executable, "-m", "build", "--outdir", folder, ROOT, cwd=folder)
    return folder / f"{NAME}-py3-none-any.whl"


@pytest.fixture(scope="module")
def with_no_extra(wheel, tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("bare"))


@pytest.fixture(scope="module")
def with_all_extras(wheel, tmp_path_factory):
    return install(f"{wheel}[all]", tmp_path_factory.mktemp("full"))


@pytest.fixture
def bare(with_no_extra, tmp_path):
    with closing(Installed(tmp_path, with_no_extra)) as made:
        yield made


@pytest.fixture
def full(with_all_extras, tmp_path, database):
    with closing(Installed(tmp_path, with_all_extras, database)) as made:
        yield made


@pytest.fixture(params=["bare", "full"])
def either(request):
    return request.getfixturevalue(request.param)


def test_the_wheel_holds_the_package_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if not name.startswith(f"{NAME}.dist-info/")}
    assert held == {f"melra/{name}" for name in files_under(ROOT / "melra")}


def test_the_sdist_holds_the_sources_and_nothing_else(wheel):
    with tarfile.open(wheel.with_name(f"{NAME}.tar.gz")) as archive:
        held = {name.split("/")[1] for name in archive.getnames()}
    assert held == {
        *("melra", "schemas", "docs", "workflows", "tests", "crash_tests", "benchmarks"),
        *("README.md", "CONTRIBUTING.md", "Makefile", "pyproject.toml", "PKG-INFO", ".gitignore"),
    }


def test_the_installed_copy_is_the_one_that_runs(either):
    where = either.python("-c", "import melra; print(melra.__file__)").stdout
    assert where.startswith(str(either.programs.parent))


def test_the_pipeline_in_the_readme_runs_and_repeats_nothing(either):
    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    (either.work / "bill.py").write_text(code)
    assert [either.python("bill.py").stdout for _ in range(2)] == ["verified_complete\n"] * 2
    assert {each.stem for each in either.work.glob("*.paid")} == {"alpha", "bravo"}


def test_a_definition_is_killed_and_resumed_with_nothing_repeated(either):
    assert "three charges, nothing repeated" in either.python(EXAMPLES / "demo.py").stdout


def test_setup_gives_an_entry_that_starts_the_installed_copy(full):
    assert str(full.programs) in json.dumps(full.melra("setup", "--client", "generic"))


def test_the_doctor_finds_no_fault(either):
    checks = either.melra("doctor")["checks"]
    assert {each["status"] for each in checks} == {"ok", "warn"}


@pytest.mark.parametrize("extra", ["browser", "computer", "postgres", "server"])
def test_a_missing_extra_is_one_line_that_says_what_to_install(bare, extra):
    arguments, package = {
        "browser": (operating(bare, "browser", "tabs"), "playwright"),
        "computer": (operating(bare, "computer", "screenshot"), "xa11y"),
        "postgres": (["tasks"], "psycopg"),
        "server": (["serve"], "mcp"),
    }[extra]
    if extra == "postgres":
        bare.env["MELRA_DATABASE_URL"] = f"postgresql:///melra?host={bare.root}"
    (line,) = bare.error(*arguments).splitlines()
    assert re.search(f"needs the extra `{extra}`; run: .* install .*'{package}", line)


def test_the_command_for_a_missing_extra_works_from_anywhere(bare):
    command = bare.error("serve").partition("; run: ")[2]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    # Other tests need this environment as it is.
    trial = f"{command.strip()} --dry-run --no-deps 2>&1"
    said = succeed("sh", "-c", trial, cwd="/", env=os.environ | {"PATH": path})
    assert re.search("Would install (4 packages|httpx2-.* mcp-.* starlette-.* uvicorn-)", said)


def test_the_server_has_its_tools_and_its_console(full):
    server, console = HttpServer(full), ROOT / "melra" / "server" / "console"
    assert server.do(file("stat", "effect.py"))["task"]["status"] == "verified_success"
    page = re.sub('data-role="\\w+"', 'data-role=""', server.http.get("/").text)
    assert page == (console / "index.html").read_text()
    for name in files_under(console):
        assert server.http.get(f"/assets/{name}").content == (console / name).read_bytes(), name
    sign_in = server.client(None).http.get("/", headers={"Accept": "text/html"})
    assert console.with_name("http").joinpath("pages.css").read_text() in sign_in.text
    server.stop()


def test_the_browser_places_an_order(full):
    full.env |= {"MELRA_BROWSER": chromium_path(), "TMPDIR": str(full.root)}
    assert "verified_complete" in full.python(EXAMPLES / "browser" / "run.py", "--yes").stdout


def test_the_desktop_signs_a_guest_book(full):
    if missing := what_is_missing():
        pytest.skip(missing)
    assert "verified_complete" in full.python(EXAMPLES / "computer" / "run.py").stdout


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_run_is_kept_in_postgresql(full):
    run = full.melra("workflow", "run", EXAMPLES / "restart-safe.yaml", "--yes")
    assert run["status"] == "verified_complete"
    assert full.sql("SELECT count(*) FROM events")[0][0] > 1
