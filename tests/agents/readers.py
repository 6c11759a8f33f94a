"""How each app finds its entry. It shares neither a parser nor a table with the product."""

import json
import tomllib

import json5
from ruamel.yaml import YAML


def yaml(text):
    return YAML(typ="safe", pure=True).load(text)


def usual(*keys, **needed):
    def start(document):
        for key in (*keys, "melra"):
            document = document[key]
        assert set(document) == {"command", "args", "env", *needed}
        assert {key: document[key] for key in needed} == needed
        return [document["command"], *document["args"]], document["env"]

    return start


def one_list(document):
    entry = document["mcp"]["melra"]
    assert (entry.pop("type"), entry.pop("enabled")) == ("local", True)
    assert set(entry) == {"command", "environment"}
    return entry["command"], entry["environment"]


def goose(document):
    entry = document["extensions"]["melra"]
    words, env = [entry.pop("cmd"), *entry.pop("args")], entry.pop("envs")
    assert entry == {"name": "melra", "type": "stdio", "enabled": True, "timeout": 300}
    return words, env


def continue_(document):
    assert document["schema"] == "v1"
    assert all(isinstance(document[key], str) for key in ("name", "version"))
    (entry,) = (each for each in document["mcpServers"] if each["name"] == "melra")
    return usual(name="melra")({"melra": entry})


PLAIN, TYPED = usual("mcpServers"), usual("mcpServers", type="stdio")

# Paths are from the home directory, on Linux. The project is ../work.
READERS = {
    "claude-code": ("../work/.mcp.json", json.loads, PLAIN),
    "claude-desktop": (".config/Claude/claude_desktop_config.json", json.loads, PLAIN),
    "codex": (".codex/config.toml", tomllib.loads, usual("mcp_servers")),
    "cursor": (".cursor/mcp.json", json.loads, TYPED),
    "vscode": ("../work/.vscode/mcp.json", json5.loads, usual("servers", type="stdio")),
    "gemini": (".gemini/settings.json", json.loads, PLAIN),
    "windsurf": (".codeium/windsurf/mcp_config.json", json.loads, PLAIN),
    "zed": (".config/zed/settings.json", json5.loads, usual("context_servers")),
    "cline": (".cline/data/settings/cline_mcp_settings.json", json.loads, PLAIN),
    "opencode": (".config/opencode/opencode.json", json5.loads, one_list),
    "kiro": (".kiro/settings/mcp.json", json.loads, PLAIN),
    "goose": (".config/goose/config.yaml", yaml, goose),
    "continue": ("../work/.continue/mcpServers/melra.yaml", yaml, continue_),
    "amp": (".config/amp/settings.json", json5.loads, usual("amp.mcpServers")),
    "openclaw": (".openclaw/openclaw.json", json5.loads, usual("mcp", "servers")),
    "hermes": (".hermes/config.yaml", yaml, usual("mcp_servers")),
    "copilot": (
        ".copilot/mcp-config.json",
        json.loads,
        usual("mcpServers", type="local", tools=["*"]),
    ),
    "qwen": (".qwen/settings.json", json5.loads, PLAIN),
    "auggie": (".augment/settings.json", json.loads, PLAIN),
    "warp": (".warp/.mcp.json", json.loads, PLAIN),
    "junie": (".junie/mcp/mcp.json", json.loads, PLAIN),
    "droid": (".factory/mcp.json", json.loads, TYPED),
    "kimi": (".kimi-code/mcp.json", json.loads, PLAIN),
    "kilo": (".config/kilo/kilo.jsonc", json5.loads, one_list),
    "lmstudio": (".lmstudio/mcp.json", json.loads, PLAIN),
}


def path_of(person, client, content=None):
    return person.file(READERS[client][0], content)


def document_of(person, client):
    return READERS[client][1](path_of(person, client).read_text("utf-8-sig"))


def start_of(person, client):
    """The words and the variables with which that app would start the server."""
    return READERS[client][2](document_of(person, client))
