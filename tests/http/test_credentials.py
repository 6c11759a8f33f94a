"""A credential goes to its hosts, in its header, and comes out nowhere else."""

import base64
import html
import json
from urllib.parse import quote, quote_plus

import pytest

import melra
from melra.log.sealing import Keys
from tests.http.provider import equals, get, post, probe, raw, reply
from tests.support.documents import command, file, node

CORE = "Plain9912Words"
SECRET = f'{CORE}/+ "<&>=z'


def use(machine, **fields):
    machine.env["API_KEY"] = SECRET
    inject = {"header": "Authorization", "scheme": "Bearer"}
    credential = {"source": {"env": "API_KEY"}, "inject": inject, "hosts": ["127.0.0.1"]}
    machine.policy(credentials={"api": credential | fields})


def sent_with(provider):
    return [call.headers["Authorization"] for call in provider.calls]


def test_it_goes_only_to_its_hosts_and_its_capability(machine, provider, other):
    hosts = [provider.url.removeprefix("http://")]
    use(machine, hosts=hosts, capability="http.post:http://*/v1/*")
    mine = {"authorization": "mine"}
    done = machine.task(post(provider.on("POST /v1/a", reply()), headers=mine), "--yes")
    assert done["output"]["credentials"] == ["api"]
    machine.task(get(provider.on("GET /v1/a", reply())))
    provider.on("POST /v2/a", reply())
    machine.task(post(provider.url + "/v1/../v2/a?/v1/"), "--yes")
    machine.task(post(other.on("POST /v1/a", reply())), "--yes")
    assert sent_with(provider) + sent_with(other) == [f"Bearer {SECRET}", None, None, None]


def test_a_probe_gets_it_too(machine, provider):
    use(machine)
    paid = probe(provider.on("GET /a", reply(200, {"state": "paid"})))
    machine.task(post(provider.on("POST /a", reply()), paid), "--yes")
    assert sent_with(provider) == [f"Bearer {SECRET}"] * 3


def test_a_file_is_read_afresh_and_is_out_of_operations_reach(machine, provider):
    use(machine, source={"file": "work/key"})
    for saved in (b"\xef\xbb\xbffirst-value\r\n", "second-value\r\n".encode("utf-16")):
        (machine.work / "key").write_bytes(saved)
        machine.task(get(provider.on("GET /", reply())))
    assert sent_with(provider) == ["Bearer first-value", "Bearer second-value"]
    for request in (file("read", "key"), file("delete", "key"), command("cat", "key")):
        machine.task(request, "--yes", exit=4)
    assert machine.task(command("git", "diff"), exit=3)["task"]["status"] == "awaiting_approval"


@pytest.mark.parametrize(
    ("value", "code"),
    [(None, "credential_missing"), (" ", "credential_missing"), ("a\nb", "credential_invalid")],
)
def test_without_a_usable_value_nothing_is_sent(machine, provider, value, code):
    use(machine)
    del machine.env["API_KEY"]
    machine.env |= {"API_KEY": value} if value else {}
    task = machine.task(post(provider.url), "--yes", exit=2)["task"]
    assert task["status"] == "failed"
    assert task["error"].startswith(f"{code}: the credential api ")
    assert provider.connections == 0


def test_a_change_is_not_made_if_its_probe_has_no_credential(machine, provider):
    use(machine, capability="http.get:*")
    del machine.env["API_KEY"]
    sent = post(provider.on("POST /", reply()), probe(provider.url))
    task = machine.task(sent, "--yes", exit=2)["task"]
    assert (task["status"], provider.connections) == ("failed", 0)
    assert "the credential api" in task["error"]


SPELLINGS = {
    "as it is": SECRET,
    "JSON": json.dumps(SECRET)[1:-1],
    "JSON from PHP": json.dumps(SECRET)[1:-1].replace("/", "\\/"),
    "JSON from Go": json.dumps(SECRET)[1:-1].replace("<", "\\u003c").replace("&", "\\u0026"),
    "JSON from .NET": json.dumps(SECRET)[1:-1].replace("+", "\\u002B"),
    "JSON in JSON": json.dumps(json.dumps(SECRET)[1:-1])[1:-1],
    "a URL": quote(SECRET),
    "a form": quote_plus(SECRET).replace("%2F", "%2f"),
    "HTML": html.escape(SECRET),
}


@pytest.mark.parametrize("how", SPELLINGS)
def test_an_echo_is_masked_however_it_is_escaped(machine, provider, how):
    use(machine)
    url = provider.on("GET /", reply(200, f"[{SPELLINGS[how]}]".encode()))
    assert machine.task(get(url))["output"]["content"] == "[[redacted]]"


@pytest.mark.parametrize("before", ["", "Bearer ", "Token:  "])
def test_an_echo_is_masked_wherever_it_falls_in_base64(machine, provider, before):
    use(machine)
    encoded = base64.b64encode(f"{before}{SECRET}.".encode())
    content = machine.task(get(provider.on("GET /", reply(200, encoded))))["output"]["content"]
    assert "[redacted]" in content
    assert encoded[12:20].decode() not in content


@pytest.mark.parametrize("charset", ["utf-8", "utf-16-le"])
@pytest.mark.parametrize("characters", [3, 10, len(SECRET) + 1, len(SECRET) + 2])
def test_an_echo_is_masked_across_the_limit(machine, provider, charset, characters):
    use(machine)
    text, kind = f"é {SECRET} {SECRET}", {"Content-Type": f"text/plain; charset={charset}"}
    url = provider.on("GET /", reply(200, text.encode(charset), kind))
    output = machine.task(get(url, maxResponseBytes=len(text[:characters].encode(charset))))[
        "output"
    ]
    assert (output["content"], output["truncated"]) == ("é [redacted]", True)


def test_no_echo_reaches_any_output_or_the_log(machine, provider, monkeypatch):
    sealed, seal = [], Keys.seal
    monkeypatch.setattr(Keys, "seal", lambda *args: sealed.append(repr(args)) or seal(*args))
    use(machine)
    echo = {"body": {"state": SECRET}, "headers": {"X-Echo": SECRET}, "reason": SECRET}
    echoes = [reply(status, **echo) for status in (200, 401, 500)]
    echoes.append(raw(f"HTTP/1.1 200 OK\r\n{SECRET}\r\n\r\n".encode()))
    provider.on("GET /", echoes[0])
    urls = [provider.on(f"POST /{number}", each) for number, each in enumerate(echoes)]
    requests = [post(url, reconciliation=[probe(provider.url)]) for url in urls]

    said = [machine.call("-v", "run", "--yes", "--request", machine.save(r)) for r in requests]
    run_id = machine.plan(*(node(f"n{number}", each) for number, each in enumerate(requests)))
    said.append(machine.call("-v", "workflow", "resume", run_id, "--yes"))
    with melra.Engine(machine.home) as engine:
        said += [engine.events(run_id), machine.answers()]

    assert provider.count("POST") == 8
    for place in (repr(said), repr(sealed)):
        assert "[redacted]" in place
        assert CORE not in place


ECHO = {"id": 7, "rows": [{"id": 8, "key": SECRET}], "keys": [SECRET], "by": {SECRET: 1}}


@pytest.mark.parametrize(
    ("expression", "sent"),
    [
        ("from_json(R.content).id", b"7"),
        ("from_json(R.content).rows[].id", b"[8]"),
        ('R.headers."x-id"', b"9"),
        ("R.content", None),
        ('R.headers."x-echo"', None),
        ("R.statusText", None),
        ("from_json(R.content)", None),
        ("from_json(R.content).rows[0].key", None),
        ("from_json(R.content).keys[0]", None),
        ("from_json(R.content).by", None),
    ],
)
def test_what_a_mask_altered_does_not_flow_on(machine, provider, expression, sent):
    use(machine)
    url = provider.on("GET /", reply(200, ECHO, {"X-Echo": SECRET, "X-Id": 9}, SECRET))
    text = "=${{ " + expression.replace("R.", "nodes.a.result.") + " }}"
    onward = post(provider.on("POST /", reply()), content=text)
    machine.run(node("a", get(url)), node("b", onward, "a"), exit=0 if sent else 2)
    assert [call.body for call in provider.calls[1:]] == ([b"=" + sent] if sent else [])


def test_evidence_reads_the_json_beside_a_mask_and_not_the_mask(machine, provider):
    use(machine)
    tests = equals("json.rows.0.id", 8), equals("json.rows.0.key", "[redacted]")
    done = machine.task(get(provider.on("GET /", reply(200, ECHO)), *tests), exit=2)
    beside, masked = done["receipt"]["evidence"]
    assert (beside["passed"], masked["inconclusive"]) == (True, True)
    assert "`json.rows.0.key` held a credential" in masked["summary"]
