"""Where a connection goes. Any address but our own servers' meets only a fake network."""

import ssl
import threading
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import httpcore
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from melra.effects.adapter import NoResult
from melra.effects.attempt import Attempt
from melra.effects.http.connecting import CheckedNetwork
from melra.effects.http.credentials import Broker
from melra.effects.http.model import HttpOperation
from melra.effects.http.sending import send
from melra.errors import MelraError
from melra.policy.model import Policy
from tests.http.provider import Call, Provider, get, post, probe, reply
from tests.support.machine import until

PUBLIC, OTHER_PUBLIC = "93.184.216.34", "93.184.216.35"


class Unreachable(httpcore.NetworkBackend):
    """Notes where it was asked to connect, and opens no socket."""

    def __init__(self):
        self.asked = []

    def connect_tcp(self, host, port, timeout=None):
        self.asked.append(host)
        raise httpcore.ConnectError("refused")


def post_through(resolver, url, folder, connector=None, **fields):
    operation = HttpOperation(kind="http", action="request", method="POST", url=url, **fields)
    network = CheckedNetwork(Policy(), resolver, connector)
    return send(operation, Broker(Policy(), folder), Attempt("task"), network)


@pytest.mark.parametrize("addresses", [["10.0.0.1"], [PUBLIC, "fe80::1%eth0"], ["127.0.0.1"]])
def test_one_forbidden_address_refuses_the_name(addresses):
    connector = Unreachable()
    network = CheckedNetwork(Policy(allow_localhost=False), lambda *_: addresses, connector)
    with pytest.raises(MelraError, match=addresses[-1]) as refused:
        network.connect_tcp("api.test", 443)
    assert (refused.value.code, connector.asked) == ("http_domain_not_allowed", [])


def test_a_name_is_resolved_once_and_each_checked_address_is_tried():
    answers, connector = iter([[PUBLIC, OTHER_PUBLIC], ["10.0.0.1"]]), Unreachable()
    with pytest.raises(httpcore.ConnectError):
        CheckedNetwork(Policy(), lambda *_: next(answers), connector).connect_tcp("api.test", 443)
    assert connector.asked == [PUBLIC, OTHER_PUBLIC]


def test_a_change_that_is_refused_by_its_address_had_no_effect(tmp_path):
    connector = Unreachable()
    with pytest.raises(NoResult, match="http_domain_not_allowed") as ended:
        post_through(lambda *_: ["10.0.0.1"], "http://api.test/", tmp_path, connector)
    assert (ended.value.no_effect, connector.asked) == (True, [])


def test_a_name_that_does_not_resolve_is_never_sent(tmp_path):
    def resolver(host, port):
        raise OSError("no such name")

    with pytest.raises(NoResult, match="does not resolve") as ended:
        post_through(resolver, "http://api.test/", tmp_path)
    assert ended.value.no_effect


def test_a_request_given_up_while_resolving_is_never_sent_afterwards(provider, tmp_path):
    answered, threads = threading.Event(), []

    def slow_resolver(host, port):
        threads.append(threading.current_thread())
        answered.wait()
        return ["127.0.0.1"]

    url = provider.on("POST /", reply()).replace("127.0.0.1", "api.test")
    with pytest.raises(NoResult, match="timed_out") as ended:
        post_through(slow_resolver, url, tmp_path, timeout_ms=200)
    answered.set()
    until(lambda: provider.connections and not threads[0].is_alive())
    assert (ended.value.no_effect, provider.calls) == (True, [])


def test_proxy_variables_are_ignored(machine, provider, other):
    for name in ("http_proxy", "https_proxy", "all_proxy"):
        machine.env[name] = machine.env[name.upper()] = other.url
    machine.task(get(provider.on("GET /", reply())))
    assert (provider.connections, other.connections) == (1, 0)


@pytest.mark.parametrize("policy", [{"allowLocalhost": False}, {"allowedDomains": ["api.test"]}])
def test_policy_stops_a_request_and_a_probe_before_they_connect(machine, provider, policy):
    machine.policy(**policy)
    looking = {"goal": "look", "operation": {"kind": "system", "action": "info"}}
    for request in (get(provider.url), looking | {"requiredEvidence": [probe(provider.url)]}):
        decision = machine.task(request, exit=4)["task"]["policyDecision"]
        assert decision["reason"] == "http_domain_not_allowed"
    assert provider.connections == 0


@pytest.fixture
def secure(tmp_path):
    """Starts a TLS server whose self-signed certificate is for that name."""
    started = []

    def start(name):
        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
        subject = x509.Name.from_rfc4514_string("CN=test")
        valid = (now - timedelta(days=1), now + timedelta(days=1))
        certificate = (
            x509.CertificateBuilder(subject, subject, key.public_key(), 1, *valid)
            .add_extension(x509.SubjectAlternativeName([name]), critical=False)
            .sign(key, hashes.SHA256())
        )
        pem, path = serialization.Encoding.PEM, tmp_path / "server.pem"
        plain = (serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        path.write_bytes(certificate.public_bytes(pem) + key.private_bytes(pem, *plain))
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(path)
        started.append(Provider(tls))
        started[-1].on("POST /", reply())
        return started[-1], str(path)

    yield start
    for server in started:
        server.close()


def test_a_certificate_must_be_trusted(machine, secure):
    server, certificate = secure(x509.IPAddress(ip_address("127.0.0.1")))
    task = machine.task(post(server.url), "--yes", exit=2)["task"]
    assert (task["status"], server.calls) == ("failed", [])
    assert "CERTIFICATE_VERIFY_FAILED" in task["error"]

    machine.env["SSL_CERT_FILE"] = certificate + ".missing"
    assert "SSL_CERT_FILE" in machine.task(post(server.url), "--yes", exit=2)["task"]["error"]

    machine.env["SSL_CERT_FILE"] = certificate
    machine.task(post(server.url), "--yes")
    assert len(server.calls) == 1


def test_tls_verifies_the_name_and_not_the_pinned_address(secure, monkeypatch, tmp_path):
    server, certificate = secure(x509.DNSName("api.test"))
    monkeypatch.setenv("SSL_CERT_FILE", certificate)

    def call(name):
        return post_through(
            lambda *_: ["127.0.0.1"], f"https://{name}:{server.server_port}", tmp_path
        )

    assert call("api.test")["success"]
    with pytest.raises(NoResult, match="mismatch") as ended:
        call("other.test")
    assert ended.value.no_effect
    assert [each.headers["Host"] for each in server.calls] == [f"api.test:{server.server_port}"]


def test_a_tls_connection_is_kept_only_under_the_same_trust(secure, monkeypatch, tmp_path):
    monkeypatch.setattr(Call, "protocol_version", "HTTP/1.1")
    server, certificate = secure(x509.IPAddress(ip_address("127.0.0.1")))
    monkeypatch.setenv("SSL_CERT_FILE", certificate)
    broker = Broker(Policy(), tmp_path)
    look = HttpOperation(kind="http", action="request", url=server.url)

    post_through(lambda *_: ["127.0.0.1"], server.url, tmp_path, content="a" * 20_000_000)
    assert len(server.calls[0].body) == 20_000_000
    send(look, broker, Attempt("task"))
    assert server.connections == 1
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(NoResult, match="CERTIFICATE_VERIFY_FAILED"):
        send(look, broker, Attempt("task"))
