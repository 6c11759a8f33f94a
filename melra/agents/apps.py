"""The apps, as data. To add one, add a row here and one in docs/agents.md.

`melra --help` reads this table, so it imports nothing that is slow.
"""

from collections.abc import Mapping
from enum import Enum, auto
from typing import Any, NamedTuple

NAME = "melra"  # of our entry
GENERIC = "generic"  # any other app: the entry is printed


class Format(Enum):
    JSON = auto()
    JSONC = auto()
    JSON5 = auto()
    TOML = auto()
    YAML = auto()


class IfPresent(NamedTuple):
    """A folder that an app uses only if it is there already."""

    place: str


class NamedIn(NamedTuple):
    """A folder whose path is the content of a file."""

    place: str


# A string starts with `~`, `$VARIABLE` or a `<name>` that `Host` knows.
Place = str | IfPresent | NamedIn


class Shape(NamedTuple):
    """How an app spells an entry."""

    command: str = "command"
    args: str | None = "args"  # None if they follow the program, in one list
    env: str = "env"
    fixed: Mapping[str, Any] = {}
    defaults: Mapping[str, Any] = {}  # needed, but their values are the user's to choose
    is_listed: bool = False  # an item with a `name` in a list, not a member of a map


class OwnTools(NamedTuple):
    """The list that switches off an app's own tools, for --exclusive."""

    keys: tuple[str, ...]
    effectful: tuple[str, ...]
    ours: tuple[str, ...]  # listing one of these switches off MELRA's tools
    caveat: str


class App(NamedTuple):
    name: str
    title: str
    folders: tuple[Place, ...]  # the first that applies
    files: tuple[str, ...]  # in that folder: the first that exists, or else the first
    format: Format = Format.JSON
    keys: tuple[str, ...] = ("mcpServers",)
    shape: Shape = Shape()
    file_variable: str | None = None  # names the file itself
    header: Mapping[str, Any] = {}  # what a file needs besides its servers
    programs: tuple[str, ...] = ()
    bundle: str | None = None
    traces: tuple[str, ...] = ()  # other folders that show it to be installed
    own_tools: OwnTools | None = None


_TYPED = Shape(fixed={"type": "stdio"})
_ONE_LIST = Shape(args=None, env="environment", fixed={"type": "local"}, defaults={"enabled": True})
_GOOSE = Shape(
    command="cmd",
    env="envs",
    fixed={"name": NAME, "type": "stdio"},
    defaults={"enabled": True, "timeout": 300},
)
_OPENCLAW_TOOLS = OwnTools(
    ("tools", "deny"),
    ("group:runtime", "group:web", "write", "edit", "apply_patch", "browser", "terminal"),
    ours=("group:plugins", "bundle-mcp"),
    caveat="group:nodes and group:automation stay on, and can have effects. If OpenClaw's own "
    "sandbox is on, add bundle-mcp to tools.sandbox.tools.alsoAllow.",
)
_HERMES_TOOLS = OwnTools(
    ("agent", "disabled_toolsets"),
    ("terminal", "code_execution", "file", "web", "search", "browser"),
    ours=(f"mcp-{NAME}",),
    caveat="computer_use, cronjob, delegation and skills stay on, and can have effects. Files "
    "are now read through MELRA too.",
)

# fmt: off
_TABLE = (
    App("amp", "Amp", ("~/.config/amp",), ("settings.json", "settings.jsonc"),
        Format.JSONC, ("amp.mcpServers",), file_variable="AMP_SETTINGS_FILE", programs=("amp",)),
    App("auggie", "Auggie", ("~/.augment",), ("settings.json",), programs=("auggie",)),
    App("claude-code", "Claude Code", ("<project>",), (".mcp.json",),
        programs=("claude",), traces=("~/.claude",)),
    App("claude-desktop", "Claude Desktop", ("<settings>/Claude",), ("claude_desktop_config.json",),
        bundle="Claude"),
    App("cline", "Cline",
        ("$CLINE_DATA_DIR", IfPresent("~/.cline/data"),
         IfPresent("<settings>/Code/User/globalStorage/saoudrizwan.claude-dev"), "~/.cline/data"),
        ("settings/cline_mcp_settings.json",), programs=("cline",), traces=("~/.cline",)),
    App("codex", "Codex CLI", ("$CODEX_HOME", "~/.codex"), ("config.toml",),
        Format.TOML, ("mcp_servers",), programs=("codex",)),
    App("continue", "Continue", ("<project>",), (".continue/mcpServers/melra.yaml",),
        Format.YAML, shape=Shape(fixed={"name": NAME}, is_listed=True),
        header={"name": "MELRA", "version": "1.0.0", "schema": "v1"}, traces=("~/.continue",)),
    App("copilot", "Copilot CLI", ("$COPILOT_HOME", "~/.copilot"), ("mcp-config.json",),
        shape=Shape(fixed={"type": "local"}, defaults={"tools": ["*"]}), programs=("copilot",)),
    App("cursor", "Cursor", ("~/.cursor",), ("mcp.json",),
        shape=_TYPED, programs=("cursor",), bundle="Cursor"),
    App("droid", "Factory Droid", ("~/.factory",), ("mcp.json",),
        shape=_TYPED, programs=("droid",)),
    App("gemini", "Gemini CLI", ("$GEMINI_CLI_HOME/.gemini", "~/.gemini"), ("settings.json",),
        programs=("gemini",)),
    App("goose", "Goose", ("$GOOSE_PATH_ROOT/config", "<xdg>/goose"), ("config.yaml",),
        Format.YAML, ("extensions",), _GOOSE, programs=("goose",)),
    App("hermes", "Hermes Agent", ("$HERMES_HOME", "~/.hermes"), ("config.yaml",),
        Format.YAML, ("mcp_servers",), programs=("hermes",), own_tools=_HERMES_TOOLS),
    App("junie", "Junie", ("~/.junie",), ("mcp/mcp.json",), programs=("junie",)),
    App("kilo", "Kilo Code", (IfPresent("<xdg>/kilo"), "~/.config/kilo"),
        ("kilo.jsonc", "kilo.json"), Format.JSONC, ("mcp",), _ONE_LIST, programs=("kilo",)),
    App("kimi", "Kimi Code", ("$KIMI_CODE_HOME", "~/.kimi-code"), ("mcp.json",),
        programs=("kimi",)),
    App("kiro", "Kiro", ("$KIRO_HOME", "~/.kiro"), ("settings/mcp.json",),
        programs=("kiro", "kiro-cli"), bundle="Kiro"),
    App("lmstudio", "LM Studio",
        ("$LMSTUDIO_HOME", NamedIn("~/.lmstudio-home-pointer"), IfPresent("~/.cache/lm-studio"),
         "~/.lmstudio"),
        ("mcp.json",), programs=("lms",), bundle="LM Studio"),
    App("openclaw", "OpenClaw", ("$OPENCLAW_STATE_DIR", "$OPENCLAW_HOME/.openclaw", "~/.openclaw"),
        ("openclaw.json",), Format.JSON5, ("mcp", "servers"), file_variable="OPENCLAW_CONFIG_PATH",
        programs=("openclaw",), own_tools=_OPENCLAW_TOOLS),
    App("opencode", "OpenCode", (IfPresent("<xdg>/opencode"), "~/.config/opencode"),
        ("opencode.json", "opencode.jsonc"), Format.JSONC, ("mcp",), _ONE_LIST,
        programs=("opencode",)),
    App("qwen", "Qwen Code", ("$QWEN_HOME", "~/.qwen"), ("settings.json",),
        Format.JSONC, programs=("qwen",)),
    App("vscode", "VS Code", ("<project>",), (".vscode/mcp.json",), Format.JSONC, ("servers",),
        _TYPED, programs=("code",), bundle="Visual Studio Code", traces=("~/.vscode",)),
    App("warp", "Warp", ("~/.warp",), (".mcp.json",), bundle="Warp"),
    App("windsurf", "Windsurf", ("~/.codeium/windsurf",), ("mcp_config.json",),
        programs=("windsurf",), bundle="Windsurf"),
    App("zed", "Zed", ("<linux-xdg>/zed",), ("settings.json",), Format.JSONC, ("context_servers",),
        programs=("zed",), bundle="Zed"),
)
# fmt: on

APPS = {app.name: app for app in _TABLE}
