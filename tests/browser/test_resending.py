"""Left to itself, Chromium sends a POST again when a server hangs up without an answer."""

import ssl
import subprocess
from contextlib import closing

from melra.effects.browser import launching
from tests.browser.site import Site
from tests.support.machine import require

FORM = "<form method=post action=/drop><button>Pay</button></form>"


def assert_is_sent_once(visitor, site):
    visitor.go(site.page(FORM))
    result = visitor.click("button")
    assert len(site.posts) == 1
    assert (result["success"], result["inconclusive"]) == (False, True)
    assert "hung up without an answer" in result["error"]


def test_a_form_is_sent_once(user, site):
    assert_is_sent_once(user, site)


def test_so_is_what_a_script_sends(user, site):
    user.go(site.page("""<button onclick="fetch('/drop', {method: 'POST'})">Pay</button>"""))
    result = user.click("button", settleQuietMs=200, settleTimeoutMs=20_000)
    assert len(site.posts) == 1
    assert [each["port"] for each in result["unanswered"]] == [site.port]


def test_and_a_form_inside_tls(rig_with, tmp_path, monkeypatch):
    require("openssl")
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    argv = [*make.split(), "-keyout", key, "-out", certificate]
    subprocess.run(argv, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    monkeypatch.setattr(launching, "_FLAGS", (*launching._FLAGS, "--ignore-certificate-errors"))
    with closing(Site(tls)) as site:
        assert_is_sent_once(rig_with().visitor(), site)
