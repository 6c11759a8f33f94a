"""A file as the body, and secrets that an attempt brings."""

import json

import pytest

from melra.effects.adapter import NoResult
from melra.effects.attempt import Attempt
from melra.effects.http.credentials import Broker
from melra.effects.http.model import HttpOperation
from melra.effects.http.sending import send
from melra.effects.http.uploads import opened
from melra.errors import MelraError
from melra.policy.model import Policy
from melra.spec.request import encode_request, read_request
from melra.workspace import Workspace
from tests.http.provider import closed_port, post, reply


@pytest.mark.parametrize("size", [0, 3000])
def test_a_file_is_sent_exactly_and_again_after_a_429(machine, provider, size):
    machine.policy(maxFileBytes=1000)
    (machine.work / "a.bin").write_bytes(data := bytes(range(256)) * size)
    url = provider.on("POST /", reply(429, headers={"Retry-After": "0"}), reply())
    machine.task(post(url, file="a.bin"), "--yes")
    assert [call.body for call in provider.calls] == [data, data]
    assert provider.calls[0].headers["Content-Type"] == "application/octet-stream"


def test_a_file_that_is_missing_or_out_of_reach_sends_nothing(machine, provider):
    task = machine.task(post(provider.url, file="a"), "--yes", exit=2)["task"]
    assert (task["status"], task["error"].partition(":")[0]) == ("failed", "file_not_found")
    (machine.work / "link").symlink_to(machine.home)
    for path in ("../a", "link/a"):
        task = machine.task(post(provider.url, file=path), "--yes", exit=4)["task"]
        assert task["policyDecision"]["reason"] == "path_outside_workspace"
    sent = machine.save(post(provider.url, file="a", json=1))
    assert "keep one of them" in machine.error("run", "--request", sent, "--yes")
    assert provider.connections == 0


def test_a_file_that_changes_is_not_sent_to_its_end(tmp_path):
    (tmp_path / "a").write_bytes(bytes(300_000))
    with opened("a", Workspace(tmp_path.resolve(), tmp_path / "home", 1)) as upload:
        next(pieces := iter(upload))
        (tmp_path / "a").write_bytes(b"other")
        with pytest.raises(MelraError, match="changed while"):
            next(pieces)


def test_a_request_with_no_file_is_stored_as_it_always_was():
    assert b'"file"' not in encode_request(read_request(post("http://a.test"), "test"))


def with_secret(secret, url, **fields):
    attempt = Attempt("task")
    attempt.secrets = (secret,)
    operation = HttpOperation(kind="http", action="request", method="POST", url=url, **fields)
    return send(operation, Broker(Policy(), None), attempt)


@pytest.mark.parametrize("secret", ["hunter2-Hunter2", "Pass wörd/2024"])
def test_a_secret_is_sent_and_masked_wherever_it_comes_back(provider, secret):
    echo = secret.encode().decode("latin-1")
    url = provider.on("POST /", reply(200, secret.encode(), {"X-A": echo, "X-B": "\xff"}, echo))
    result = with_secret(secret, f"{url}?key={secret}", content=secret)
    assert provider.calls[0].body == secret.encode()
    assert result["url"] == f"{url}?key=[redacted]"
    assert set(result["inexact"]) == {"content", "statusText", "headers.x-a", "url"}
    assert secret[:4] not in json.dumps(result)


def test_a_secret_is_masked_in_a_fault():
    url = closed_port()
    with pytest.raises(NoResult, match=r"cannot reach \[redacted\]") as ended:
        with_secret(url.removeprefix("http://"), url)
    assert ended.value.no_effect
