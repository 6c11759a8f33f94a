"""Each app gets an entry that works, in the place where it looks for one."""

import re
import sys

import pytest

from melra.agents.apps import APPS
from melra.agents.host import Host
from tests.agents.person import started
from tests.agents.readers import READERS, path_of, start_of
from tests.support.machine import ROOT, long_beyond

AWKWARD = 'it\'s a "dir" \\ $HOME #x: é 日本 😀 \x1b[31m\x85\u2028\n\t'


@pytest.fixture(autouse=True)
def _linux_paths(person):
    if sys.platform == "darwin":
        person.file("Library").mkdir()
        person.file("Library/Application Support").symlink_to(person.file(".config"))
        person.file(".config").mkdir()


@pytest.mark.parametrize("client", long_beyond(5, READERS))
def test_the_entry_starts_a_server_that_shakes_hands(person, client):
    (workspace := person.root / AWKWARD).mkdir()
    flags = ("--workspace", workspace, "--project", person.work)
    assert person.register(client, *flags)["action"] == "add"

    before = person.snapshot()
    assert person.register(client, *flags)["action"] == "none"
    assert person.snapshot() == before

    with started(*start_of(person, client)) as server:
        assert server.greeting["serverInfo"]["name"].lower() == "melra"
        assert server.call("melra_capabilities")["workspace"] == str(workspace)
    assert (person.home / "melra.sqlite").exists()


def test_the_manual_and_these_tests_cover_every_app():
    page = (ROOT / "docs" / "agents.md").read_text()
    assert set(re.findall(r"^\| [^|`]+ \| `([a-z][a-z-]+)` \|", page, re.MULTILINE)) == set(APPS)
    assert set(READERS) == set(APPS)
    assert len(APPS) == 25


@pytest.mark.parametrize(
    ("client", "variable", "expected"),
    [
        ("amp", "AMP_SETTINGS_FILE", ""),
        ("claude-desktop", "XDG_CONFIG_HOME", "Claude/claude_desktop_config.json"),
        ("cline", "CLINE_DATA_DIR", "settings/cline_mcp_settings.json"),
        ("codex", "CODEX_HOME", "config.toml"),
        ("copilot", "COPILOT_HOME", "mcp-config.json"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
        ("goose", "GOOSE_PATH_ROOT", "config/config.yaml"),
        ("goose", "XDG_CONFIG_HOME", "goose/config.yaml"),
        ("hermes", "HERMES_HOME", "config.yaml"),
        ("kimi", "KIMI_CODE_HOME", "mcp.json"),
        ("kiro", "KIRO_HOME", "settings/mcp.json"),
        ("lmstudio", "LMSTUDIO_HOME", "mcp.json"),
        ("openclaw", "OPENCLAW_CONFIG_PATH", ""),
        ("openclaw", "OPENCLAW_HOME", ".openclaw/openclaw.json"),
        ("openclaw", "OPENCLAW_STATE_DIR", "openclaw.json"),
        ("qwen", "QWEN_HOME", "settings.json"),
        ("zed", "XDG_CONFIG_HOME", "zed/settings.json"),
    ],
)
def test_a_variable_moves_the_file(person, client, variable, expected):
    moved = person.root / "moved"
    host = Host({**person.env, variable: str(moved)}, person.work, is_mac=False)
    assert host.file_of(APPS[client]) == moved / expected
    unset = Host({**person.env, variable: ""}, person.work, is_mac=False)
    assert unset.file_of(APPS[client]) == path_of(person, client)


@pytest.mark.parametrize(
    ("client", "name"),
    [
        ("amp", ".config/amp/settings.jsonc"),
        ("kilo", ".config/kilo/kilo.json"),
        ("opencode", ".config/opencode/opencode.jsonc"),
        ("lmstudio", ".cache/lm-studio/mcp.json"),
        (
            "cline",
            ".config/Code/User/globalStorage/saoudrizwan.claude-dev/settings/"
            "cline_mcp_settings.json",
        ),
    ],
)
def test_a_file_that_the_app_already_uses_is_preferred(person, client, name):
    path = person.file(name, "{}")
    assert Host(person.env, person.work, is_mac=False).file_of(APPS[client]) == path


def test_lm_studio_is_found_through_its_pointer(person):
    person.file(".lmstudio-home-pointer", f"{person.root / 'models'}\n")
    assert person.register("lmstudio")["file"] == str(person.root / "models" / "mcp.json")


def test_on_macos_apps_are_bundles_and_have_their_own_folder(person):
    person.file("Applications/Claude.app").mkdir(parents=True)
    host = Host({**person.env, "XDG_CONFIG_HOME": "/moved"}, person.work, is_mac=True)
    assert host.has(APPS["claude-desktop"])
    folder = person.file("Library/Application Support/Claude")
    assert host.file_of(APPS["claude-desktop"]).parent == folder
    assert host.file_of(APPS["zed"]) == person.file(".config/zed/settings.json")


def test_with_no_client_it_takes_the_apps_that_have_a_program_or_a_folder(person):
    person.install("kiro-cli")
    person.file(".continue").mkdir()
    person.file(".cursor").mkdir()
    shown = person.melra("setup", "--write")
    assert {"continue", "cursor", "kiro"} <= {each["client"] for each in shown["clients"]}
    assert start_of(person, "continue") == start_of(person, "cursor") == start_of(person, "kiro")
    assert not person.file(".codex").exists()
    assert not path_of(person, "claude-code").exists()
