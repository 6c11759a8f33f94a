"""Getting a browser context whose every connection goes through a given proxy.

A browser that is launched here is tied to the engine by pipes, through Playwright's driver, and
exits when they close. That holds however the engine ends.
"""

import asyncio
import os
import re
import shutil
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar

from playwright.async_api import (
    Browser,
    BrowserContext,
    BrowserType,
    Error,
    Playwright,
    ProxySettings,
    async_playwright,
)

from melra.disk import FileLock
from melra.effects.browser import settings as variables
from melra.effects.browser.faults import gist
from melra.effects.browser.settings import BrowserSettings, invalid
from melra.effects.programs import inherited
from melra.errors import MelraError

T = TypeVar("T")

_CLOSE_SECONDS = 10
_START_MS = 60_000
# Chromium refuses this port by itself, so what is sent there never becomes a connection.
_DEAD_PORT = 1
_NOWHERE = f"https://127.0.0.1:{_DEAD_PORT}"
_NO_UDP = "--webrtc-ip-handling-policy=disable_non_proxied_udp"
_FLAGS = (
    # A proxy carries neither WebRTC's datagrams nor QUIC. The headless shell spells one otherwise.
    *(_NO_UDP, _NO_UDP.replace("--", "--force-"), "--disable-quic"),
    # It would load a failed page again, at a time of its own choosing.
    "--disable-auto-reload",
    # These services call home in spite of --disable-background-networking, which Playwright sets.
    *(f"--{name}={_NOWHERE}" for name in ("autofill-server-url", "gaia-url", "gcm-checkin-url")),
    f"--component-updater=url-source={_NOWHERE}",
)
_SANDBOX_FAILURE = re.compile("sandboxing failed|No usable sandbox|SUID sandbox|new namespace")
_INHERITED = ("HOME", "LANG", "LC_ALL", "TZ", "TMPDIR", "XDG_RUNTIME_DIR")


class Launcher:
    """Sessions share one browser, except that a kept profile needs a process to itself."""

    def __init__(self, settings: BrowserSettings) -> None:
        self._settings = settings
        self._playwright: Playwright | None = None
        self._browser: Browser | None = None
        self._theirs: list[BrowserContext] = []  # of a browser that was attached to
        self._lock = asyncio.Lock()
        self._recordings = 0
        self.is_sandboxed = os.geteuid() != 0  # Chromium's sandbox will not start as root

    async def open_context(self, proxy_port: int, cleanup: AsyncExitStack) -> BrowserContext:
        options: dict[str, Any] = {"proxy": _through(proxy_port)}
        if path := self._settings.har_path:
            options["record_har_path"] = self._stage_recording(path, cleanup)
        if self._settings.har_replay:
            # A service worker's requests would pass the recording by.
            options["service_workers"] = "block"
        try:
            async with self._lock:
                context = await self._new_context(options, cleanup)
            cleanup.push_async_callback(_patiently, context.close)
            await self._borrow_cookies(context)
        except Error as error:
            remedy = f"check that it runs, or name another in {variables.EXECUTABLE}"
            message = f"the browser did not start ({gist(error)}); {remedy}"
            raise MelraError("browser_unavailable", message) from None
        if recording := self._settings.har_replay:
            await _replay(context, recording)
        return context

    async def stop(self) -> None:
        """A browser that was attached to is only let go of."""
        async with self._lock:
            await self._stop()

    async def _stop(self) -> None:
        playwright, browser = self._playwright, self._browser
        self._playwright = self._browser = None
        if browser:
            await _patiently(browser.close)
        if playwright:
            await _patiently(playwright.stop)

    async def _new_context(
        self, options: dict[str, Any], cleanup: AsyncExitStack
    ) -> BrowserContext:
        if profile := self._settings.profile:
            cleanup.callback(_lock_profile(profile).close)
            launch = (await self._chromium()).launch_persistent_context
            return await self._launch(lambda **more: launch(profile, **options, **more))
        if self._browser:
            try:
                return await self._browser.new_context(**options)
            except Exception:  # It has died. If its driver has too, the error has no class.
                await self._stop()
        chromium = await self._chromium()
        if endpoint := self._settings.cdp_endpoint:
            self._browser = await _attach(chromium, endpoint)
            # Before we add any, since Playwright may list contexts in any order.
            self._theirs = self._browser.contexts[:1]
        else:
            # With a SOCKS proxy here, Playwright also stops the browser from resolving names.
            closed = _through(_DEAD_PORT)
            self._browser = await self._launch(lambda **more: chromium.launch(proxy=closed, **more))
        return await self._browser.new_context(**options)

    async def _chromium(self) -> BrowserType:
        self._playwright = self._playwright or await async_playwright().start()
        return self._playwright.chromium

    async def _launch(self, launch: Callable[..., Awaitable[T]]) -> T:
        try:
            return await launch(
                executable_path=self._settings.executable,
                args=_FLAGS,
                env={**inherited(_INHERITED), "PATH": self._settings.path},
                chromium_sandbox=self.is_sandboxed,
                # Ctrl-C reaches the whole process group, and the engine decides what it stops.
                handle_sigint=False,
                timeout=_START_MS,
            )
        except Error as error:
            if not (self.is_sandboxed and _SANDBOX_FAILURE.search(error.message)):
                raise
        self.is_sandboxed = False
        return await self._launch(launch)

    async def _borrow_cookies(self, context: BrowserContext) -> None:
        """A context that exists cannot be given a proxy, so ours takes over its logins."""
        if self._browser is None or (index := self._settings.cdp_context_index) is None:
            return
        # Playwright sees those that other programs have made as part of the first.
        if index >= len(self._theirs):
            raise invalid(variables.CDP_CONTEXT_INDEX, "must be 0: no other context can be seen")
        cookies: list[Any] = await self._theirs[index].cookies()
        await context.add_cookies(cookies)

    def _stage_recording(self, path: Path, cleanup: AsyncExitStack) -> Path:
        """A recording holds cookies and passwords, so it is private from its first byte."""
        self._recordings += 1
        if self._recordings > 1:
            path = path.with_stem(f"{path.stem}-{self._recordings}")
        staged = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), path.name)

        def publish() -> None:
            with suppress(FileNotFoundError):  # the browser died first
                staged.chmod(0o600)
                shutil.move(staged, path)

        cleanup.callback(publish)
        return staged


def _through(port: int) -> ProxySettings:
    # By default Chromium goes round a proxy for loopback and link-local addresses.
    return {"server": f"socks5://127.0.0.1:{port}", "bypass": "<-loopback>"}


def _lock_profile(profile: Path) -> FileLock:
    try:
        profile.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = FileLock.acquire(profile / "melra.lock")
    except OSError as error:
        raise invalid(variables.PROFILE, f"cannot be used: {profile}: {error.strerror}") from None
    if lock is None:
        remedy = f"wait for it, `close` its tabs, or name another in {variables.PROFILE}"
        raise MelraError("browser_profile_busy", f"another session has {profile}; {remedy}")
    return lock


async def _attach(chromium: BrowserType, endpoint: str) -> Browser:
    try:
        browser = await chromium.connect_over_cdp(endpoint, timeout=_START_MS)
    except Error:
        remedy = "start one with --remote-debugging-port, or unset the variable"
        message = f"no browser answers at {variables.CDP_ENDPOINT}; {remedy}"
        raise MelraError("browser_unavailable", message) from None
    for theirs in browser.contexts:
        # With nobody listening, Playwright would dismiss the dialogs in its owner's tabs.
        theirs.on("dialog", lambda _: None)
    about = await (await browser.new_browser_cdp_session()).send("SystemInfo.getInfo")
    if _NO_UDP not in about["commandLine"].replace("--force-", "--"):
        await browser.close()
        message = f"a page in that browser could go round the policy; start it with {_NO_UDP}"
        raise MelraError("browser_unconfined", message)
    return browser


async def _replay(context: BrowserContext, recording: Path) -> None:
    try:
        await context.route_from_har(recording, not_found="abort")
    except Error:
        raise invalid(variables.HAR_REPLAY, f"must be a HAR file, and {recording} is not") from None


async def _patiently(close: Callable[[], Awaitable[None]]) -> None:
    """What is dead or frozen cannot be closed, and must not hold up the rest."""
    with suppress(Exception):
        async with asyncio.timeout(_CLOSE_SECONDS):
            await close()
