"""The installed Chromium and Firefox, driven by Playwright.

Playwright keeps an event loop on this thread, so hold a browser for one module at most.
"""

import shlex
import shutil
import socket
from contextlib import closing, contextmanager

import pytest

from tests.support.machine import until

KINDS = ("chromium", "firefox")

# Playwright's fresh profile has no updates, telemetry or safe browsing. These are what it leaves.
_QUIET_FIREFOX = {
    "app.normandy.enabled": False,
    "browser.region.network.url": "",
    "dom.push.connection.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.allow_bypass": False,
    "network.proxy.failover_direct": False,
    "network.trr.mode": 5,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}
# A process for each site, and spare ones, cost more than most tests do.
_LIGHT_FIREFOX = {
    "dom.ipc.processCount": 1,
    "dom.ipc.keepProcessesAlive.web": 1,
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.webContentIsolationStrategy": 0,
}

_drivers = []


def chromium_path():
    return _installed("chromium", "chromium-browser", "google-chrome")


def chromium():
    return launched("chromium")


@contextmanager
def launched(kind):
    """One of `KINDS`. Both may be open at once."""
    with _launching(kind) as (engine, options), closing(engine.launch(**options)) as browser:
        yield browser


class Opener:
    """A user's default browser, for a command that is run with `env`."""

    def __init__(self, kind, folder):
        self._kind, self._folder, self._address = kind, folder, folder / "address"
        folder.mkdir()
        noted = shlex.quote(str(self._address))
        note = f'printf %s "$1" > {noted}.new && mv {noted}.new {noted}'
        self.env = {"BROWSER": _script(folder / "note", note)}

    def address(self):
        """What the command has asked it to open."""
        until(self._address.exists)
        return self._address.read_text()

    @contextmanager
    def started(self):
        """Starts the browser with that address as its argument, and gives its profile's context.

        In Firefox, Playwright cannot see the tab that this opens, but only later ones.
        """
        address = self.address()
        with _launching(self._kind) as (engine, options):
            # Playwright takes no address for the command line, and puts a blank page there.
            start = (
                'for each; do shift; [ "$each" = about:blank ] || set -- "$@" "$each"; done\n'
                f'exec {shlex.quote(options["executable_path"])} "$@" {shlex.quote(address)}'
            )
            options["executable_path"] = _script(self._folder / "start", start)
            context = engine.launch_persistent_context(self._folder / "profile", **options)
            with closing(context):
                yield context


def go_back(page):
    """In Firefox, Playwright's own waits for a load that a change of fragment does not bring."""
    page.evaluate("history.back()")


@contextmanager
def _launching(kind):
    with _driver() as playwright:
        if kind == "chromium":
            # It draws the same pages, and opens one in a third of the time.
            path = shutil.which("chromium-headless-shell") or chromium_path()
            yield playwright.chromium, {"executable_path": path, "args": ["--disable-quic"]}
            return
        with socket.socket() as dead_end:
            dead_end.bind(("127.0.0.1", 0))
            preferences = _QUIET_FIREFOX | _LIGHT_FIREFOX | _proxy(*dead_end.getsockname())
            options = {
                "channel": "moz-firefox",  # a stock Firefox, over WebDriver BiDi
                "executable_path": _installed("firefox-esr", "firefox"),
                "firefox_user_prefs": preferences,
            }
            yield playwright.firefox, options


def _proxy(host, port):
    """Firefox sends all but loopback to its proxy, and this one refuses every connection."""
    preferences = {"network.proxy.type": 1}
    for scheme in ("http", "ssl"):
        preferences |= {f"network.proxy.{scheme}": host, f"network.proxy.{scheme}_port": port}
    return preferences


@contextmanager
def _driver():
    """A thread can have only one, so it is shared until its last user has gone."""
    from playwright.sync_api import sync_playwright

    _drivers.append(playwright := _drivers[0] if _drivers else sync_playwright().start())
    try:
        yield playwright
    finally:
        _drivers.pop()
        if not _drivers:
            playwright.stop()


def _installed(*names):
    if path := next(filter(None, map(shutil.which, names)), None):
        return path
    pytest.skip(f"needs {names[0]}; install it, as with: apt-get install {names[0]}")


def _script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o700)
    return str(path)
