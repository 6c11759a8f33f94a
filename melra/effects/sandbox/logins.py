"""Where programs customarily keep what logs their user in."""

import os
import pwd
from collections.abc import Iterator, Mapping
from contextlib import suppress

_IN_HOME = {
    "keys": ".ssh .gnupg .password-store .pki .vault-token .config/op .config/sops "
    ".local/share/keyrings .local/share/kwalletd Library/Keychains",
    "git and the network": ".netrc .git-credentials .config/git/credentials .config/gh "
    ".config/glab-cli .Xauthority",
    "clouds": ".aws .azure .kube .oci .docker .s3cfg .boto .terraform.d .terraformrc "
    ".config/gcloud .config/rclone .config/containers/auth.json",
    "registries": ".npmrc .yarnrc.yml .pypirc .config/pypoetry/auth.toml .cargo/credentials "
    ".cargo/credentials.toml .gem/credentials .m2/settings.xml .gradle/gradle.properties "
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


def _places(env: Mapping[str, str]) -> Iterator[str]:
    names = [name for group in _IN_HOME.values() for name in group.split()]
    names += (f"Library/Application Support/{name}" for name in _IN_APPLICATION_SUPPORT)
    for home in _homes(env):
        yield from (os.path.join(home, name) for name in names)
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
