"""The destination check. No page here names an address but loopback, and none is dialled."""

import socket

import pytest

from tests.browser.rig import PRIVATE, PUBLIC, css

SCRIPT = {"Content-Type": "text/javascript"}
WAYS_OUT = {
    "image": "<img src=http://HOST/>",
    "frame": "<iframe src=http://HOST/></iframe>",
    "fetch": "<script>fetch('http://HOST/')</script>",
    "tls": "<script>fetch('https://HOST/')</script>",
    "beacon": "<script>navigator.sendBeacon('http://HOST/')</script>",
    "socket": "<script>new WebSocket('ws://HOST/')</script>",
    "prefetch": "<link rel=prefetch href=http://HOST/>",
    "redirect": "<img src=/redirect>",
    "worker": "<script>new Worker('/worker.js')</script>",
    "shared": "<script>new SharedWorker('/shared.js')</script>",
    "service": "<script>navigator.serviceWorker.register('/service.js')</script>",
}


def blocked_until(user, first, hosts):
    """A refusal that comes after one result is in the next."""
    seen = {each["host"]: each for each in first["blocked"]}
    for _ in range(100):
        if seen.keys() >= hosts:
            break
        seen |= {each["host"]: each for each in user.do("wait", settleQuietMs=100)["blocked"]}
    return seen


def test_every_way_out_of_a_page_is_checked(rig, user, site, other):
    hosts = {way: f"{way}.localhost:{other.port}" for way in WAYS_OUT}
    site.serve("/redirect", status=302, headers={"Location": f"http://{hosts['redirect']}/"})
    for way in ("worker", "shared", "service"):
        site.serve(f"/{way}.js", f"fetch('http://{hosts[way]}/')", headers=SCRIPT)
    html = "".join(code.replace("HOST", hosts[way]) for way, code in WAYS_OUT.items())
    rig.set_policy(allowed_domains=("127.0.0.1",))

    names = {f"{way}.localhost" for way in WAYS_OUT}
    blocked = blocked_until(user, user.go(site.page(html)), names)
    assert blocked.keys() == names
    assert "allowedDomains" in blocked["image.localhost"]["reason"]
    assert (other.connections, set(rig.network.resolved)) == (0, {"127.0.0.1"})


def test_the_connection_goes_to_the_address_that_was_checked(rig, user, site):
    url = site.page("Hello").replace("127.0.0.1", "public.test")
    assert user.go(url)["text"] == "Hello"
    assert set(rig.network.dialled) == {PUBLIC}
    assert len(rig.network.resolved) == len(rig.network.dialled)


@pytest.mark.parametrize("addresses", [[PRIVATE], [PUBLIC, PRIVATE]])
def test_a_name_with_a_private_address_is_refused(rig, user, site, addresses):
    rig.network.names["inner.test"] = addresses
    fault = user.refusal("navigate", url=f"http://inner.test:{site.port}/")
    assert fault.code == "browser_domain_not_allowed"
    assert f"inner.test resolves to {PRIVATE}" in fault.message
    assert (rig.network.dialled, site.connections) == ([], 0)


def test_a_redirect_or_a_link_cannot_lead_past_the_check(user, site, other):
    inner = f"http://inner.test:{other.port}/"
    redirect = site.serve("/away", status=302, headers={"Location": inner})
    assert user.refusal("navigate", url=redirect).code == "browser_domain_not_allowed"
    user.go(site.page(f"<a href={inner}>In</a>"))
    result = user.do("click", target=css("a"))
    assert (result["success"], result["url"]) == (False, inner)
    assert "private" in result["error"]
    assert other.connections == 0


def test_a_stricter_policy_applies_to_connections_that_are_open(rig, user, site):
    user.go(site.page("<button onclick=hit('pay')>Pay</button>"))
    user.click("button")
    rig.set_policy(allow_localhost=False)
    (blocked,) = blocked_until(user, user.click("button"), {"127.0.0.1"}).values()
    assert "allowLocalhost" in blocked["reason"]
    assert site.hits == ["pay"]


def test_no_datagram_leaves_by_webrtc_or_webtransport(user, site):
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.setblocking(False)
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        script = f"""
            const peer = new RTCPeerConnection({{iceServers: [{{urls: "stun:{address}"}}]}});
            const gathered = new Promise((go) => peer.onicecandidate = (e) => e.candidate || go());
            peer.createDataChannel("x");
            peer.setLocalDescription();
            Promise.allSettled([gathered, new WebTransport("https://{address}/").ready])
                .then(() => document.body.append("over"))"""
        user.go(site.page(f"<body><script>{script}</script>"))
        user.do("wait", target={"text": "over"})
        with pytest.raises(BlockingIOError):
            listener.recv(1)


def test_a_page_cannot_show_a_local_file(user, site, tmp_path):
    (secret := tmp_path / "secret.txt").write_text("hush")
    user.go(site.page(f"<iframe src={secret.as_uri()}></iframe><a href={secret.as_uri()}>In</a>"))
    assert user.click("a")["text"] == "In"
