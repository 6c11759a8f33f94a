"""The installed Chromium, driven by Playwright."""

import shutil
from contextlib import contextmanager

import pytest

_NAMES = ("chromium", "chromium-browser", "google-chrome")


def chromium_path():
    if path := next(filter(None, map(shutil.which, _NAMES)), None):
        return path
    pytest.skip("needs Chromium; install it, as with: apt-get install chromium")


@contextmanager
def chromium():
    """Playwright keeps an event loop on this thread, so hold it for one module at most."""
    from playwright.sync_api import sync_playwright

    # It draws the same pages, and opens one in a third of the time.
    path = shutil.which("chromium-headless-shell") or chromium_path()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-quic"])
        try:
            yield browser
        finally:
            browser.close()
