"""The MELRA_BROWSER variables, and the limits on what a browser holds."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from melra.effects.programs import NO_WORKSPACE, find_outside, path_outside
from melra.errors import ConfigurationError

EXECUTABLE = "MELRA_BROWSER"
PROFILE = "MELRA_BROWSER_PROFILE"
CDP_ENDPOINT = "MELRA_BROWSER_CDP_ENDPOINT"
CDP_CONTEXT_INDEX = "MELRA_BROWSER_CDP_CONTEXT_INDEX"
HAR_PATH = "MELRA_BROWSER_HAR_PATH"
HAR_REPLAY = "MELRA_BROWSER_HAR_REPLAY"

_EXCLUSIVE = ((PROFILE, CDP_ENDPOINT), (HAR_PATH, HAR_REPLAY))
_USUAL_BROWSERS = (
    *("chromium", "chromium-browser", "google-chrome", "google-chrome-stable"),
    *("microsoft-edge", "microsoft-edge-stable"),
    *(
        f"/Applications/{name}.app/Contents/MacOS/{name}"
        for name in ("Chromium", "Google Chrome", "Microsoft Edge")
    ),
)


@dataclass(frozen=True, slots=True)
class BrowserSettings:
    executable: str | None = None  # None only when attaching
    profile: Path | None = None
    cdp_endpoint: str | None = None
    cdp_context_index: int | None = None
    har_path: Path | None = None
    har_replay: Path | None = None
    path: str = os.defpath  # the browser's PATH, since its program is often a shell script
    max_sessions: int = 16
    max_tabs: int = 10
    idle_seconds: float = 30 * 60


def read_settings(environ: Mapping[str, str], workspace: Path = NO_WORKSPACE) -> BrowserSettings:
    """An empty variable counts as unset."""
    for one, other in _EXCLUSIVE:
        if environ.get(one) and environ.get(other):
            raise invalid(one, f"cannot be used with {other}; unset one of them")
    profile, har_path, har_replay = (
        Path(os.path.abspath(os.path.expanduser(environ[name]))) if environ.get(name) else None
        for name in (PROFILE, HAR_PATH, HAR_REPLAY)
    )
    if profile and os.path.exists(profile) and not os.path.isdir(profile):
        raise invalid(PROFILE, f"must name a directory, and {profile} is not one")
    if har_path and (os.path.isdir(har_path) or not os.access(har_path.parent, os.W_OK)):
        raise invalid(HAR_PATH, f"must name a file in a writable directory, not {har_path}")
    if har_replay and not os.path.isfile(har_replay):
        raise invalid(HAR_REPLAY, f"must name a recording, and {har_replay} is not a file")
    endpoint, index = _endpoint(environ), _context_index(environ)
    executable = None if endpoint else _executable(environ, workspace)
    path = path_outside(workspace)
    return BrowserSettings(executable, profile, endpoint, index, har_path, har_replay, path)


def invalid(variable: str, fault: str) -> ConfigurationError:
    return ConfigurationError("browser_setting_invalid", f"{variable} {fault}")


def _executable(environ: Mapping[str, str], workspace: Path) -> str:
    named = os.path.expanduser(environ.get(EXECUTABLE, ""))
    is_operators_path = os.sep in named
    for name in [named] if named else _USUAL_BROWSERS:
        if found := shutil.which(name) if is_operators_path else find_outside(workspace, name):
            return os.path.abspath(found)
    if named:
        raise invalid(EXECUTABLE, f"must name a browser's program, and {named!r} is not one")
    remedy = f"install one, as with `apt-get install chromium`, or name it in {EXECUTABLE}"
    message = f"no Chromium, Chrome or Edge was found outside the workspace; {remedy}"
    raise ConfigurationError("browser_missing", message)


def _endpoint(environ: Mapping[str, str]) -> str | None:
    endpoint = environ.get(CDP_ENDPOINT)
    # A browser elsewhere could not reach the proxy that checks its requests.
    if endpoint and not _is_on_this_machine(endpoint):
        raise invalid(CDP_ENDPOINT, "must be on this machine, such as http://127.0.0.1:9222")
    return endpoint or None


def _is_on_this_machine(endpoint: str) -> bool:
    try:
        url = urlsplit(endpoint)
        is_local = url.hostname == "localhost" or ip_address(url.hostname or "").is_loopback
        return is_local and url.scheme in ("http", "ws") and url.port is not None
    except ValueError:
        return False


def _context_index(environ: Mapping[str, str]) -> int | None:
    if not (text := environ.get(CDP_CONTEXT_INDEX)):
        return None
    if not environ.get(CDP_ENDPOINT):
        raise invalid(CDP_CONTEXT_INDEX, f"needs {CDP_ENDPOINT}; set that, or unset this")
    if not text.isdecimal():
        raise invalid(CDP_CONTEXT_INDEX, f"must be a number from 0, not {text!r:.40}")
    return int(text)
