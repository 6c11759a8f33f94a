import json
import secrets
import shutil
import threading
from base64 import urlsafe_b64encode
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest

from melra.effects.terminal.adapter import MAX_JOBS
from melra.engine.runtime import Runtime
from melra.engine.settings import Settings
from melra.server.clients import Clients
from melra.server.http.registration import MAX_UNAPPROVED
from melra.server.http.tokens import Tokens
from tests.engine.harness import clock_moved
from tests.support.browser import chromium
from tests.support.documents import definition, effect, info, node
from tests.support.machine import last_task, until
from tests.support.server import HttpServer

BACK = "http://127.0.0.1:1/back"  # read from redirects, and never followed


class App:
    """An OAuth client, a step at a time."""

    def __init__(self, server, name="Test App", back=BACK):
        self.server, self.back, self.http = server, back, server.client(None).http
        asked = {"client_name": name, "redirect_uris": [back], "token_endpoint_auth_method": "none"}
        self.id = self.http.post("/register", json=asked).raise_for_status().json()["client_id"]
        self.verifier = secrets.token_urlsafe(40)

    def link(self, **changes):
        challenge = urlsafe_b64encode(sha256(self.verifier.encode()).digest()).decode().rstrip("=")
        query = {"client_id": self.id, "response_type": "code", "redirect_uri": self.back}
        query |= {"code_challenge": challenge, "code_challenge_method": "S256", "state": "s&=é"}
        query |= {"resource": f"{self.server.base}/mcp", **changes}
        return str(
            httpx.URL(f"{self.server.base}/authorize", params={k: v for k, v in query.items() if v})
        )

    def ask(self, **changes):
        return httpx.URL(self.http.get(self.link(**changes)).headers["Location"]).params

    def answer(self, request, token, decision="allow"):
        return self.http.post(
            "/consent", data={"request": request, "token": token, "decision": decision}
        )

    def code(self, **changes):
        allowed = self.answer(self.ask(**changes)["request"], self.server.token)
        return httpx.URL(allowed.headers["Location"]).params["code"]

    def exchange(self, code, **changes):
        form = {"grant_type": "authorization_code", "code": code, "client_id": self.id}
        form |= {"code_verifier": self.verifier, "redirect_uri": self.back, **changes}
        return self.http.post("/token", data=form).json()

    def refresh(self, token):
        form = {"grant_type": "refresh_token", "refresh_token": token, "client_id": self.id}
        return self.http.post("/token", data=form).json()

    def sign_in(self):
        self.tokens = self.exchange(self.code())
        return self.server.client(self.tokens["access_token"])

    def is_let_in(self, token):
        return self.server.client(token).http.get("/api/summary").status_code == 200


def test_a_refusal_leads_to_the_endpoints_under_the_name_that_was_used(server):
    http = server.client(None).http
    for host in (f"127.0.0.1:{server.port}", f"localhost:{server.port}"):
        http.headers["Host"] = host
        path = "/.well-known/oauth-protected-resource/mcp"
        assert (
            f'resource_metadata="http://{host}{path}"'
            in http.post("/mcp").headers["WWW-Authenticate"]
        )
        assert http.get(path).json()["resource"] == f"http://{host}/mcp"
        authority = http.get("/.well-known/oauth-authorization-server").json()
        assert authority["token_endpoint"] == f"http://{host}/token"
        assert authority["code_challenge_methods_supported"] == ["S256"]


def test_the_client_heads_the_chain_of_its_tasks_and_its_runs_whoever_drives_them(server, shared):
    app = App(server, "My/App: *")
    client, principal = app.sign_in(), f"harness:my-app#{app.id}"
    identity = {
        "principal": {"kind": "agent", "id": "a"},
        "onBehalfOf": [{"kind": "human", "id": "h"}],
    }
    done = client.do(effect("signed", identity=identity))
    assert (
        done["receipt"]["principal"]
        == done["certificate"]["executedBy"]
        == f"{principal}/human:h/agent:a"
    )
    assert done["receipt"]["approval"]["by"] == principal
    run = shared.resume(client.plan_run(definition(node("a", info())))["id"])
    (receipt,) = client.call("melra_receipt", taskId=last_task(run, "a"))["receipts"]
    assert receipt["principal"] == f"{principal}/agent:local"


def test_a_client_sees_only_its_own_work_and_has_its_own_request_keys(server):
    one, other = App(server).sign_in(), App(server).sign_in()
    done = [each.do(info(requestKey="same")) for each in (server, one, other)]
    looking = definition(node("a", info()))
    runs = [each.plan_run(looking, requestKey="same")["id"] for each in (server, one, other)]
    tasks = [each["task"]["id"] for each in done]
    assert len({*tasks, *runs}) == 6
    for query in ({}, {"search": "test"}):
        assert [task["id"] for task in other.get("tasks", **query)["tasks"]] == tasks[2:]
        assert [run["id"] for run in other.get("workflows", **query)["workflows"]] == runs[2:]
    named = other.get("workflows", name="test", since="2000-01-01T00:00Z")["workflows"]
    assert [run["id"] for run in named] == runs[2:]
    assert other.get("summary")["tasks"] == {"verified_success": 1}
    for task, run, theirs in zip(tasks[:2], runs, done, strict=False):
        for tool in ("execute", "task_status", "task_cancel", "receipt"):
            assert other.code(f"melra_{tool}", taskId=task) == "task_not_found"
        assert other.code("approve", taskId=task, phrase="x") == "task_not_found"
        assert (
            other.code("melra_receipt", receiptId=theirs["receipt"]["receiptId"])
            == "receipt_not_found"
        )
        assert (
            other.code("melra_workflow_control", workflowId=run, action="pause")
            == "workflow_not_found"
        )
        for path in (f"tasks/{task}", f"tasks?before={task}", f"workflows/{run}/stream"):
            assert other.http.get(f"/api/{path}").status_code == 404
    assert set(tasks) <= {task["id"] for task in server.get("tasks")["tasks"]}
    assert "Set-Cookie" not in other.http.get("/").headers


def test_a_client_cannot_reach_or_evict_anothers_background_job(server, shared):
    one, other = App(server).sign_in(), App(server).sign_in()
    start = effect(
        "job",
        hold=True,
        evidence=[{"type": "result_equals", "path": "started", "value": True}],
        fields={"action": "start"},
    )
    job_id = one.do(start)["output"]["jobId"]
    asking = {
        "goal": "test",
        "operation": {"kind": "terminal", "action": "output", "jobId": job_id},
    }
    assert one.do(asking)["output"]["running"]
    (shared.work / "job.go").touch()
    until(lambda: not one.do(asking)["output"]["running"])
    for _ in range(MAX_JOBS + 1):
        other.do(start | {"operation": {"kind": "terminal", "action": "start", "command": "ls"}})
    assert one.do(asking)["task"]["status"] == "verified_success"
    assert other.do(asking | {"budget": {"maxRetries": 0}})["task"]["status"] == "failed"


def test_only_the_servers_token_gives_consent_and_only_once(server):
    app = App(server)
    access, request = app.exchange(app.code())["access_token"], app.ask()["request"]
    key = httpx.URL(server.shown["console"]).params["token"]
    app.http.get(server.shown["console"])
    assert [app.answer(request, token).status_code for token in ("", key, access)] == [403] * 3
    by_link = {"request": request, "token": server.token, "decision": "allow"}
    assert app.http.get("/consent", params=by_link).status_code == 200
    assert [app.answer(request, server.token).status_code for _ in range(2)] == [303, 400]


def test_a_code_needs_its_verifier_and_its_client_and_a_second_use_ends_its_tokens(server):
    app, other = App(server), App(server)
    code = app.code()
    assert app.exchange(code, code_verifier="x" * 43)["error"] == "invalid_grant"
    assert app.exchange(code, client_id=other.id)["error"] == "invalid_grant"
    access = app.exchange(code)["access_token"]
    assert app.is_let_in(access)
    assert app.exchange(code)["error"] == "invalid_grant"
    assert not app.is_let_in(access)


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"code_challenge": None}, "invalid_request"),
        ({"code_challenge": "short"}, "invalid_request"),
        ({"code_challenge_method": "plain"}, "invalid_request"),
        ({"response_type": "token"}, "unsupported_response_type"),
        ({"resource": "https://example.com/mcp"}, "invalid_target"),
    ],
)
def test_a_weak_or_misdirected_request_never_reaches_a_person(server, changes, error):
    assert App(server).ask(**changes)["error"] == error


def test_only_a_registered_address_is_returned_to_but_loopback_may_change_its_port(server):
    app = App(server)
    for back in ("https://example.com/back", f"{BACK}/more", "http://localhost:1/back"):
        assert app.http.get(app.link(redirect_uri=back)).status_code == 400
    moved = {"redirect_uri": "http://127.0.0.1:2/back"}
    assert "access_token" in app.exchange(app.code(**moved), **moved)


@pytest.mark.parametrize(
    "uri",
    ["javascript:alert(1)", "data:text/html,x", "http://example.com/", f"{BACK}#x", "x" * 9000],
)
def test_an_unsafe_address_cannot_be_registered(server, uri):
    reply = server.client(None).http.post("/register", json={"redirect_uris": [uri]})
    assert (reply.status_code, reply.json()["error"][:8]) == (400, "invalid_")


def test_no_address_or_a_broken_form_is_refused_plainly(server):
    http, multipart = server.client(None).http, {"Content-Type": "multipart/form-data; boundary=x"}
    assert http.post("/register", json={"redirect_uris": None}).status_code == 400
    for path in ("/authorize", "/token", "/revoke", "/consent"):
        reply = http.post(path, content=b"broken", headers=multipart)
        assert (reply.status_code, reply.json()["error"]) == (400, "invalid_request")


def test_a_refresh_token_rotates_and_a_second_use_ends_the_session(server):
    app = App(server)
    first = app.exchange(app.code())
    assert not app.is_let_in(first["refresh_token"])
    assert app.refresh(first["access_token"])["error"] == "invalid_grant"
    second = app.refresh(first["refresh_token"])
    assert [app.is_let_in(each["access_token"]) for each in (first, second)] == [False, True]
    third = app.refresh(second["refresh_token"])
    assert app.refresh(first["refresh_token"])["error"] == "invalid_grant"
    assert not app.is_let_in(third["access_token"])


def test_a_client_can_give_up_its_own_token(server):
    app = App(server)
    tokens = app.exchange(app.code())
    app.http.post(
        "/revoke", data={"client_id": app.id, "token": tokens["refresh_token"]}
    ).raise_for_status()
    assert not app.is_let_in(tokens["access_token"])


def test_revoking_ends_tokens_codes_and_streams_until_a_person_consents_again(server, shared):
    app = App(server, "Doomed")
    client, code = app.sign_in(), app.code()
    run = client.plan_run(definition(node("a", info())))
    listed = shared.melra("clients")["clients"][0]
    assert (listed["name"], listed["status"], listed["sessions"]) == ("Doomed", "approved", 1)
    with client.http.stream("GET", f"/api/workflows/{run['id']}/stream") as stream:
        assert shared.melra("clients", "revoke", app.id[:8])["status"] == "revoked"
        stream.read()
    assert not app.is_let_in(app.tokens["access_token"])
    assert (
        app.refresh(app.tokens["refresh_token"])["error"]
        == app.exchange(code)["error"]
        == "invalid_grant"
    )
    assert app.sign_in().get(f"workflows/{run['id']}")["status"] == "planned"
    assert shared.code("clients", "revoke", "nobody") == "client_not_found"


def test_a_token_is_for_one_workspace_and_port_and_an_hour_and_is_not_on_disk(server, shared):
    app = App(server, "Sealed Name")
    access = app.exchange(app.code())["access_token"]
    with Runtime(Settings(shared.home)) as runtime:

        def holds(workspace=shared.work, port=server.port):
            return Tokens(Clients(runtime), str(workspace), port).holder(access) is not None

        assert [holds(), holds(workspace=shared.root), holds(port=1)] == [True, False, False]
        with clock_moved(hours=1):
            assert not holds()
        assert access.rpartition(".")[2] not in repr(Clients(runtime).current())
    assert b"Sealed Name" not in (shared.home / "clients").read_bytes()
    assert (shared.home / "clients").stat().st_mode & 0o777 == 0o600


def test_a_sign_in_outlasts_its_server_and_a_flood_of_registrations(machine):
    first = HttpServer(machine)
    client = App(first).sign_in()
    for _ in range(MAX_UNAPPROVED + 5):
        first.http.post("/register", json={"redirect_uris": [BACK]})
    assert len(machine.melra("clients", "list")["clients"]) == MAX_UNAPPROVED + 1
    first.process.kill()
    first.process.wait()
    second = HttpServer(machine, "--http", "--port", first.port)
    assert client.do(info())["task"]["status"] == "verified_success"

    (machine.home / "clients").write_bytes(b"damaged")
    assert client.http.get("/api/summary").json()["error"]["code"] == "clients_unreadable"
    assert second.do(info())["task"]["status"] == "verified_success"
    second.stop()


def test_a_clients_file_of_format_1_still_lets_its_client_in(machine):
    """The file is frozen: never make it again."""
    with Runtime(
        Settings.from_environment(machine.env | {"MELRA_PAYLOAD_KEY": "A" * 43})
    ) as runtime:
        runtime.ensure_store()
        shutil.copy(Path(__file__).with_name("clients.format-1"), machine.home / "clients")
        tokens = Tokens(Clients(runtime), "/work", 7457)
        client = tokens.holder("app.s.access")
        assert (client.principal, client.status) == ("harness:old-app#app", "approved")
        assert tokens.knows_refresh("app", "app.s.spent")
        assert tokens.holder(tokens.rotate("app.s.refresh")[0])


def test_a_newer_clients_file_is_refused_by_name_and_left_as_it_is(machine):
    server, path = HttpServer(machine), machine.home / "clients"
    app = App(server)
    client, link = app.sign_in(), app.link()
    path.write_bytes(newer := b"melra clients 2\nsealed in some other way")
    assert f"clients_too_new: {path} has format 2" in machine.error("clients")
    for reply in (
        client.http.get("/api/summary"),
        app.http.post("/register", json={"redirect_uris": [BACK]}),
        app.http.post("/token", data={"client_id": app.id, "grant_type": "refresh_token"}),
        app.http.get(link),
    ):
        assert (reply.status_code, reply.json()["error"]["code"]) == (503, "clients_too_new")
    assert path.read_bytes() == newer
    server.stop()


class Landing(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"back at the app")

    def log_message(self, *_):
        pass


def test_a_person_allows_or_denies_in_a_real_browser(server):
    name = '<img src=x onerror="document.title=1"> & co'
    with ThreadingHTTPServer(("127.0.0.1", 0), Landing) as landing, chromium() as browser:
        threading.Thread(target=landing.serve_forever, args=[0.01], daemon=True).start()
        app = App(server, name, f"http://127.0.0.1:{landing.server_port}/back")
        page, complaints = browser.new_page(), []
        page.on("console", lambda message: complaints.append(message.text))

        def decide(button, token=""):
            page.get_by_label("Server token").fill(token)
            with page.expect_navigation():
                page.get_by_role("button", name=button).click()
            return httpx.URL(page.url).params

        page.goto(app.link())
        assert (page.locator("strong").inner_text(), page.locator("img").count()) == (name, 0)
        assert dict(decide("Deny")) == {"error": "access_denied", "state": "s&=é"}
        page.goto(app.link())
        decide("Allow", "a guess")
        assert "not this server's token" in page.get_by_role("alert").inner_text()
        assert app.is_let_in(app.exchange(decide("Allow", server.token)["code"])["access_token"])
        assert "Content Security Policy" not in json.dumps(complaints)
        landing.shutdown()
