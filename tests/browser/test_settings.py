"""Kept profiles, recordings, and browsers that are somebody else's."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager

import httpx

from tests.browser.rig import Rig
from tests.support.browser import chromium_path
from tests.support.machine import until

COOKIES = "<body><script>document.body.append(document.cookie || 'none')</script>"
LOGIN = {"Set-Cookie": "who=ada; Max-Age=3600"}
NO_UDP = "--webrtc-ip-handling-policy=disable_non_proxied_udp"


def assert_is_checked(visitor, other):
    fault = visitor.refusal("navigate", url=f"http://inner.test:{other.port}/")
    assert (fault.code, other.connections) == ("browser_domain_not_allowed", 0)


def test_a_kept_profile_serves_one_session_at_a_time_and_calls_nobody(
    rig_with, site, other, tmp_path
):
    rig = rig_with(profile=tmp_path / "profile")
    first, second = rig.visitor(), rig.visitor()
    # A form is what sets Chromium's autofill service going.
    first.go(site.page("<form><input name=email><input name=city><input name=zip>", headers=LOGIN))
    assert second.refusal("navigate", url=site.url).code == "browser_profile_busy"
    first.leave()
    assert second.go(site.page(COOKIES))["text"] == "who=ada"
    assert set(rig.network.resolved) == {"127.0.0.1"}
    assert_is_checked(second, other)


def test_a_recording_is_private_and_is_replayed_with_no_network(rig_with, site, tmp_path):
    site.serve("/data", "recorded")
    script = """fetch("/data").then((r) => r.text()).then((text) => document.body.append(text));
        new WebSocket(`ws://${location.host}/socket`)"""
    url, path = site.page(f"<body><script>{script}</script>"), tmp_path / "visit.har"
    recorder = rig_with(har_path=path).visitor()
    recorder.go(url)
    recorder.do("wait", target={"text": "recorded"})
    recorder.leave()
    assert path.stat().st_mode & 0o777 == 0o600

    rig = rig_with(har_replay=path)
    player = rig.visitor()
    player.go(url)
    assert player.do("wait", target={"text": "recorded"})["text"] == "recorded"
    assert "not in the recording" in player.refusal("navigate", url=f"{site.url}/new").message
    assert rig.network.resolved == rig.network.dialled == []


@contextmanager
def somebody_elses_browser(profile, url, *flags):
    """Gives its endpoint. It can resolve no name, so it reaches only the test's own site."""
    own = ["--headless", "--remote-debugging-port=0", f"--user-data-dir={profile}", *flags]
    own += ["--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1", "--password-store=basic"]
    own += ["--no-first-run", "--disable-background-networking", "--disable-component-update"]
    own += ["--no-sandbox"] * (os.geteuid() == 0)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([chromium_path(), *own, url], start_new_session=True, **quiet) as process:
        try:
            note = profile / "DevToolsActivePort"
            yield f"http://127.0.0.1:{until(lambda: note.exists() and note.read_text().split())[0]}"
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def test_an_attached_browser_lends_its_cookies_and_is_left_as_it_was(site, other, tmp_path):
    theirs = site.page("<script>hit('in')</script>", headers=LOGIN)
    with somebody_elses_browser(tmp_path / "profile", theirs, NO_UDP) as endpoint:
        until(lambda: site.hits)
        rig = Rig(tmp_path, cdp_endpoint=endpoint, cdp_context_index=0)
        try:
            visitor = rig.visitor()
            assert visitor.go(site.page(COOKIES))["text"] == "who=ada"
            assert_is_checked(visitor, other)
        finally:
            rig.thread.close()
        targets = httpx.get(f"{endpoint}/json/list", trust_env=False).json()
        assert [each["url"] for each in targets if each["type"] == "page"] == [theirs]


def test_a_browser_that_the_proxy_cannot_confine_is_not_used(rig_with, site, tmp_path):
    with somebody_elses_browser(tmp_path / "profile", "about:blank") as endpoint:
        fault = rig_with(cdp_endpoint=endpoint).visitor().refusal("navigate", url=site.url)
    assert (fault.code, site.connections) == ("browser_unconfined", 0)
    assert NO_UDP in fault.message


def test_a_program_that_is_no_browser_is_named_as_such(rig_with, site):
    fault = rig_with(executable=shutil.which("false")).visitor().refusal("navigate", url=site.url)
    assert fault.code == "browser_unavailable"
    assert "MELRA_BROWSER" in fault.message


def test_the_sandbox_is_tried_first_and_its_absence_is_reported(
    rig_with, site, tmp_path, monkeypatch
):
    """The wrapper fails as Chromium does on a kernel that gives it no sandbox."""
    wrapper, tries = tmp_path / "chromium", tmp_path / "tries"
    wrapper.write_text(
        f"""#!/bin/sh
        echo "$LEAK" >> {tries}
        case "$*" in *--no-sandbox*) exec {chromium_path()} "$@";; esac
        echo "No usable sandbox!" >&2; exit 1"""
    )
    wrapper.chmod(0o700)
    monkeypatch.setenv("LEAK", "a secret of the engine's")
    monkeypatch.setattr("os.geteuid", lambda: 1000)
    result = rig_with(executable=str(wrapper)).visitor().go(site.page("Here"))
    assert (result["sandboxed"], tries.read_text()) == (False, "\n\n")
