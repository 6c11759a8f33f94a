"""The doctor's look at the parts that not everybody needs."""

from collections.abc import Iterator, Mapping

from melra import extras
from melra.checkup.check import Check, Status, installing
from melra.effects.browser.settings import read_settings
from melra.effects.computer import readiness
from melra.errors import ConfigurationError

_FOR_THE_DESKTOP = {
    "extra": extras.installing("computer"),
    "ocr": installing("tesseract-ocr", "tesseract"),
    "accessibility": installing("at-spi2-core"),
}


def optional_checks(env: Mapping[str, str]) -> Iterator[Check]:
    yield _lacking("server") or Check("server", Status.OK, "the extra is installed")
    yield _lacking("browser") or _browser(env)
    yield from _desktop()


def _lacking(extra: str) -> Check | None:
    if extras.is_installed(extra):
        return None
    return Check(extra, Status.WARN, "the extra is not installed", extras.installing(extra))


def _browser(env: Mapping[str, str]) -> Check:
    try:
        settings = read_settings(env)
    except ConfigurationError as error:
        if error.code == "browser_missing":
            return Check("browser", Status.WARN, error.message, installing("chromium"))
        return Check("browser", Status.FAIL, error.message, f"unset {error.message.split()[0]}")
    found = settings.executable or "the one that MELRA_BROWSER_CDP_ENDPOINT names"
    return Check("browser", Status.OK, f"{found}; it was not started")


def _desktop() -> Iterator[Check]:
    found = readiness.report()
    if not found["missing"]:
        size = f"{found['width']} by {found['height']}"
        yield Check("desktop", Status.OK, f"{found['platform']}, {size}")
    for each in found["missing"]:
        fix = _FOR_THE_DESKTOP.get(each["part"], "xvfb-run melra doctor")
        yield Check("desktop", Status.WARN, each["message"].removesuffix(f"; run: {fix}"), fix)
