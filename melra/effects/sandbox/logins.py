"""Where programs customarily keep what logs their user in."""

import os
import pwd
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from melra.effects.sandbox.bounds import Bounds
from melra.errors import MelraError

_IN_HOME = {
    "keys": ".ssh .gnupg .password-store .pki .vault-token .config/op .config/sops "
    ".local/share/keyrings .local/share/kwalletd Library/Keychains",
    "git and the network": ".netrc .git-credentials .config/git/credentials .config/gh "
    ".config/glab-cli .Xauthority",
    "clouds": ".aws .azure .kube .oci .docker .s3cfg .boto .terraform.d .terraformrc "
    ".config/gcloud .config/rclone .config/containers/auth.json",
    "registries": ".pypirc .config/pypoetry/auth.toml .cargo/credentials "
    ".cargo/credentials.toml .gem/credentials "
    ".cache/huggingface/token",
    "databases and histories": ".pgpass .my.cnf .mylogin.cnf .bash_history .zsh_history",
    "agent apps": ".augment .claude .claude.json .cline .codeium .codex .continue .copilot .cursor "
    ".factory .gemini .hermes .junie .kimi-code .kiro .lmstudio .openclaw .qwen .warp .melra "
    ".cache/lm-studio .config/Claude .config/Code .config/amp .config/github-copilot .config/goose "
    ".config/kilo .config/opencode .config/zed .local/share/amp .local/share/kilo "
    ".local/share/opencode",
    "browsers": ".mozilla .config/BraveSoftware .config/chromium .config/google-chrome "
    ".config/microsoft-edge Library/Cookies",
}
# These may hold a login, and also what keeps their tools safe, such as a private registry.
_SETTINGS = {
    ".npmrc": ("npm", "npx", "pnpm"),
    ".yarnrc.yml": ("yarn",),
    ".m2/settings.xml": ("mvn",),
    ".gradle/gradle.properties": ("gradle",),
}
_SECRET = re.compile(
    r"_auth|AuthIdent|token|passw|passphrase|secret|key|://[^/\s]*@", re.IGNORECASE
)
_IN_APPLICATION_SUPPORT = ("Claude", "Code", "Firefox", "Google/Chrome")
_MOVED_BY = {".config/": "XDG_CONFIG_HOME", ".local/share/": "XDG_DATA_HOME"}
# Each names a file or folder of logins; or, with something after it, a folder that holds that.
_VARIABLES = (
    *("AMP_SETTINGS_FILE", "CLAUDE_CONFIG_DIR", "CLINE_DATA_DIR", "CODEX_HOME", "COPILOT_HOME"),
    *("GEMINI_CLI_HOME/.gemini", "GOOSE_PATH_ROOT", "HERMES_HOME", "KIMI_CODE_HOME", "KIRO_HOME"),
    *("LMSTUDIO_HOME", "OPENCLAW_CONFIG_PATH", "OPENCLAW_HOME/.openclaw", "OPENCLAW_STATE_DIR"),
    *("OPENCODE_CONFIG", "QWEN_HOME", "AWS_SHARED_CREDENTIALS_FILE", "DOCKER_CONFIG", "GNUPGHOME"),
    *("GH_CONFIG_DIR", "GOOGLE_APPLICATION_CREDENTIALS", "KUBECONFIG", "XAUTHORITY"),
    *("MELRA_BROWSER_PROFILE", "MELRA_BROWSER_HAR_PATH"),
)


def logins(env: Mapping[str, str]) -> list[str]:
    """Those that exist."""
    return [each for each in set(_places(env)) if os.path.isabs(each) and os.path.exists(each)]


def refuse_without_settings(command: str, env: Mapping[str, str], bounds: Bounds) -> None:
    """Without them, npm would fetch a private package's name from the public registry."""
    for name, tools in _SETTINGS.items():
        path = Path(os.path.realpath(os.path.join(env.get("HOME", "/"), name)))
        is_lost = command in tools and path in bounds.hidden
        if is_lost and any(map(_is_setting, _lines(path))):
            raise MelraError(
                "sandbox_unavailable",
                f"the sandbox hides ~/{name} for the login in it, and {command} would go online "
                "without its other settings; add it to sandboxAllows.read in the policy",
            )


def _is_setting(line: str) -> bool:
    return not line.startswith(("#", ";")) and not _SECRET.search(line.partition("=")[0])


def _lines(path: Path) -> list[str]:
    with suppress(OSError):
        lines = path.read_text(errors="replace").splitlines() if path.is_file() else []
        return [line for line in lines if line.strip()]
    return []


def _places(env: Mapping[str, str]) -> Iterator[str]:
    names = [name for group in _IN_HOME.values() for name in group.split()]
    names += (f"Library/Application Support/{name}" for name in _IN_APPLICATION_SUPPORT)
    for home in _homes(env):
        yield from (os.path.join(home, name) for name in names)
        settings = (Path(home, name) for name in _SETTINGS)
        yield from (str(each) for each in settings if any(map(_SECRET.search, _lines(each))))
    for usual, variable in _MOVED_BY.items():
        moved = (name.removeprefix(usual) for name in names if name.startswith(usual))
        yield from (os.path.join(env.get(variable, ""), name) for name in moved)
    for variable, _, inside in (each.partition("/") for each in _VARIABLES):
        if value := env.get(variable):
            yield os.path.abspath(os.path.join(os.path.expanduser(value), inside))


def _homes(env: Mapping[str, str]) -> Iterator[str]:
    yield env.get("HOME", "")
    # ssh, for one, goes by this whatever HOME says.
    with suppress(KeyError):
        yield pwd.getpwuid(os.getuid()).pw_dir
