"""A secret is passed on, and is neither stored nor shown."""

import json
from contextlib import closing
from urllib.parse import quote

import pytest
from msgspec import msgpack

from melra.log import paging
from melra.log.opening import Location, open_journal
from tests.http.provider import hang_up, reply
from tests.support.machine import last_task

TOKEN = "correct/horse battery"
HEAD = "secrets: [TOKEN]\n"
SAVE = "python3 -c \"import os; open('seen', 'w').write(os.environ['T']); print(os.environ['T'])\""


@pytest.fixture(autouse=True)
def _token(machine, monkeypatch):
    monkeypatch.setattr("melra.evidence.redaction._secrets", set())
    machine.env["TOKEN"] = TOKEN


def stored(machine):
    """Every event, unsealed."""
    with closing(open_journal(Location(machine.home))) as journal:
        records = journal.stream("r").records(paging.paged(journal.read), 0)
        return b"".join(msgpack.encode(record.event) for record in records).decode("latin-1")


def shown(machine):
    commands = (["inspect", "r", "--reveal"], ["events", "r"], ["logs", "r"])
    return "".join(machine.call("workflow", *each).stdout for each in commands)


def test_it_reaches_commands_files_and_servers_and_nothing_else(machine, provider):
    url = provider.on(f"POST /hook/{quote(TOKEN, safe='')}", hang_up)
    provider.on("GET /state", reply(404), lambda call: reply(200, dict(call.headers))(call))
    provider.on("GET /echo", lambda call: reply(200, {"t": call.headers["X-T"], "n": 1})(call))
    run = machine.steps(
        f"""
        - run: {SAVE}
          env: {{T: "${{{{ secrets.TOKEN }}}}"}}
        - run: cat seen
        - read: seen
        - write: copy
          content: is ${{{{ secrets.TOKEN }}}}
        - post: {provider.url}/hook/${{{{ secrets.TOKEN }}}}
          headers: {{X-T: "${{{{ secrets.TOKEN }}}}"}}
          json: {{token: "${{{{ secrets.TOKEN }}}}"}}
          check: {{get: "{provider.url}/state?t=${{{{ secrets.TOKEN }}}}"}}
        - {{id: echo, get: "{provider.url}/echo", headers: {{X-T: "${{{{ secrets.TOKEN }}}}"}}}}
        """,
        head=HEAD + "outputs: {n: steps.echo.result.json.n, t: steps.echo.result.json.t}",
    )
    assert (machine.work / "copy").read_text() == "is " + (machine.work / "seen").read_text()
    assert (machine.work / "seen").read_text() == TOKEN
    post = next(call for call in provider.calls if call.command == "POST")
    assert (provider.url + post.path, json.loads(post.body)) == (url, {"token": TOKEN})
    assert {call.headers["X-T"] for call in provider.calls} == {TOKEN}
    assert run["outputs"] == {"n": 1, "t": None}
    everything = stored(machine) + shown(machine) + json.dumps(run)
    assert "secrets.TOKEN" in everything
    assert "horse" not in everything


def test_a_whole_url_may_be_one(machine, provider):
    machine.env["TOKEN"] = provider.on("POST /hooks/horse", reply(422)) + "?key=staple"
    machine.steps("- post: ${{ secrets.TOKEN }}", head=HEAD, exit=2)
    assert [call.path for call in provider.calls] == ["/hooks/horse?key=staple"]
    everything = stored(machine) + shown(machine)
    assert "horse" not in everything
    assert "staple" not in everything


def test_data_that_looks_like_a_reference_stays_text(machine, provider):
    url = provider.on("POST /rows", reply(201))
    rows = ["${{ secrets.TOKEN }}", "$${{ secrets.TOKEN }}", "$", "{{ secrets.TOKEN }}"]
    machine.steps(
        f"""
        - for: inputs.rows
          post: {url}
          headers: {{X-T: "${{{{ item }}}}${{{{ secrets.TOKEN }}}}"}}
          json: {{row: "${{{{ [item] }}}}", twice: "${{{{ '$' }}}}${{{{ item }}}}"}}
        """,
        "--set",
        f"rows={json.dumps(rows)}",
        head=HEAD + "inputs: {rows: {type: array}}",
    )
    assert [json.loads(c.body) for c in provider.calls] == [
        {"row": [r], "twice": "$" + r} for r in rows
    ]
    assert [call.headers["X-T"] for call in provider.calls] == [row + TOKEN for row in rows]


def test_one_that_is_missing_is_reported_before_anything_runs(machine):
    steps = f"- run: python3 effect.py a 0\n- run: {SAVE}\n  env: {{T: '${{{{ secrets.TOKEN }}}}'}}"
    del machine.env["TOKEN"]
    assert "secret TOKEN" in machine.error("workflow", "run", machine.file(steps, HEAD), "--yes")
    assert machine.melra("workflow", "list")["workflows"] == []
    machine.plan_steps(steps, HEAD)
    assert "secret TOKEN" in machine.error("workflow", "resume", "r", "--yes")
    assert machine.ledger == []
    machine.env["TOKEN"] = "rotated since"
    machine.resume("r")
    assert (machine.work / "seen").read_text() == "rotated since"


def test_an_approval_shows_its_name_and_outlasts_its_rotation(machine):
    path = machine.file(f"- id: a\n  run: {SAVE}\n  env: {{T: '${{{{ secrets.TOKEN }}}}'}}", HEAD)
    task = last_task(machine.melra("workflow", "run", path, "--id", "r", exit=3), "a")
    assert "secrets.TOKEN" in json.dumps(machine.melra("inspect", task, "--reveal"))
    machine.melra("approve", task)
    machine.env["TOKEN"] = "rotated since"
    machine.melra("workflow", "resume", "r")
    assert (machine.work / "seen").read_text() == "rotated since"


def test_a_secret_input_outlives_its_process_and_is_never_shown(machine):
    head = "inputs: {the-token: {secret: true}}"
    steps = f"- run: {SAVE}\n  env: {{T: '${{{{ inputs.\"the-token\" }}}}'}}"
    path = machine.file(steps, head)
    machine.melra("workflow", "plan", path, "--id", "r", "--set", f"the-token={TOKEN}")
    machine.resume("r")
    assert (machine.work / "seen").read_text() == TOKEN
    assert "horse" not in shown(machine)


@pytest.mark.parametrize(
    ("value", "step", "said"),
    [
        ("1234", "post: http://localhost/${{ secrets.TOKEN }}", "too short"),
        (
            "horse\nstaple",
            "{post: 'http://localhost/', headers: {A: '${{ secrets.TOKEN }}'}}",
            "line break",
        ),
    ],
)
def test_one_that_does_not_fit_stops_the_drive_and_fails_nothing(machine, value, step, said):
    machine.env["TOKEN"] = value
    error = machine.error("workflow", "run", machine.file(f"- {step}", HEAD), "--id", "r", "--yes")
    assert said in error
    assert value.split()[0] not in error
    assert machine.inspect("r")["status"] == "running"
