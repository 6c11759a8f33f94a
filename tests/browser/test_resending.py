"""Left to itself, Chromium sends a POST again when a server hangs up, or answers 408 or 421."""

import ssl
import subprocess
from contextlib import closing

import pytest

from melra.effects.browser import launching
from tests.browser.rig import Rig
from tests.browser.site import Site
from tests.support.machine import require

FORM = "<form method=post action={}><button>Pay</button></form>"
SCRIPT = """<button onclick="fetch('{}', {{method: 'POST', body: 'x'}})">Pay</button>"""
PATHS = ["/drop", "/408", "/421", "/closing"]


@pytest.fixture(scope="module")
def trusting(tmp_path_factory):
    """A visitor whose browser takes any certificate, and a server's side of TLS."""
    require("openssl")
    folder = tmp_path_factory.mktemp("tls")
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    make = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    argv = [*make.split(), "-keyout", key, "-out", certificate]
    subprocess.run(argv, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    rig = Rig(folder)
    with pytest.MonkeyPatch.context() as patch, closing(rig.thread):
        patch.setattr(launching, "_FLAGS", (*launching._FLAGS, "--ignore-certificate-errors"))
        yield rig.visitor(), tls


def assert_is_sent_once(visitor, site, url):
    for status in (408, 421):
        site.serve(f"/{status}", "No", status=status)
    site.serve("/closing", "No", status=408, headers={"Connection": "close"})
    visitor.go(url)
    result = visitor.click("button", settleQuietMs=100)
    assert len(site.posts) == 1
    assert (result["success"], result["inconclusive"]) == (False, True)
    assert [each["port"] for each in result["unanswered"]] == [site.port]


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("html", [FORM, SCRIPT], ids=["form", "script"])
def test_a_post_is_sent_once(user, site, html, path):
    assert_is_sent_once(user, site, site.page(html.format(path)))


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("html", [FORM, SCRIPT], ids=["form", "script"])
def test_and_inside_tls(trusting, html, path):
    visitor, tls = trusting
    with closing(Site(tls)) as site:
        assert_is_sent_once(visitor, site, site.page(html.format(path)))


def test_and_from_a_frame_of_another_site(trusting):
    visitor, tls = trusting
    with closing(Site(tls)) as site:
        inner = site.page(SCRIPT.format("/421")).replace("127.0.0.1", "public.test")
        assert_is_sent_once(visitor, site, site.page(f"<iframe src={inner}></iframe>"))


def test_a_redirect_that_keeps_its_method_is_no_resend(trusting):
    visitor, tls = trusting
    with closing(Site(tls)) as site:
        site.serve("/old", status=307, headers={"Location": "/new", "Connection": "close"})
        visitor.go(site.page(FORM.format("/old")))
        assert visitor.click("button")["success"] is True
        assert [each.path for each in site.posts] == ["/old", "/new"]
