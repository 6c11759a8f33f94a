"""Values are data: they keep their bounds and their types, and stay sealed."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.dataflow.flows import echo, error_of, result_of, run_with, setting, step
from tests.support.documents import command, effect, file, request, typed, write

AWKWARD = "a b; $(c) ${{ run.id }} $${{ '\"é\n{{json.id}}"
SHOW_ARGS = ("-S", "-c", "import json, sys; print(json.dumps(sys.argv[1:]))")


@pytest.fixture
def service():
    """Its URL, and the path and body of each request that it got."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((self.path, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}", received
        server.shutdown()


def post(url, **fields):
    operation = {"kind": "http", "action": "request", "method": "POST", "url": url, **fields}
    return request(operation, {"type": "result_equals", "path": "status", "value": 200})


def defaults(**values):
    names = {str: "string", int: "integer", list: "array", bool: "boolean", dict: "object"}
    return {name: {"type": names[type(each)], "default": each} for name, each in values.items()}


def test_a_value_stays_one_argument_and_is_never_expanded_again(machine):
    (machine.work / "in").write_text(AWKWARD)
    args = ("${{ nodes.a.result.content }}", "<${{ inputs.x }}>", "${{ inputs.list }}", "$${{ x }}")
    run = machine.run(
        step("a", file("read", "in")),
        step("b", command("python3", *SHOW_ARGS, *args)),
        inputs=defaults(x=AWKWARD, list=[1, "a b"]),
    )
    printed = json.loads(result_of(machine, run, "b")["stdout"])
    assert printed == [AWKWARD, f"<{AWKWARD}>", '[1,"a b"]', "${{ x }}"]


def test_a_sole_expression_keeps_its_type_where_the_field_allows_it(machine):
    fields = {
        "args": "${{ inputs.args }}",
        "env": "${{ inputs.env }}",
        "timeoutMs": "${{ inputs.ms }}",
        "appendNewline": "${{ !inputs.flag }}",
    }
    inputs = defaults(args=[*SHOW_ARGS, 5, True], env={"N": 1}, ms=9000, flag=True)
    run = machine.run(step("a", command("python3", fields=fields)), inputs=inputs)
    sent = machine.inspect(run["id"], "--reveal")["nodes"]["a"]["request"]["operation"]
    assert json.loads(result_of(machine, run, "a")["stdout"]) == ["5", "true"]
    assert (sent["env"], sent["timeoutMs"], sent["appendNewline"]) == ({"N": "1"}, 9000, False)


def test_a_url_gets_encoded_values_and_a_json_body_gets_typed_ones(machine, service):
    base, received = service
    body = {"n": "${{ inputs.n }}", "url": "/${{ inputs.x }}", "all": ["${{ inputs.list }}"]}
    url = "${{ inputs.base }}/u/${{ inputs.x }}?q=${{ inputs.x }}&dir=${{ '..' }}"
    inputs = defaults(base=base, x='a/b?c&d#"é', n=5, list=[1, None])
    machine.run(step("a", post(url, json=body)), inputs=inputs)
    ((path, sent),) = received
    assert path == "/u/a%2Fb%3Fc%26d%23%22%C3%A9?q=a%2Fb%3Fc%26d%23%22%C3%A9&dir=.."
    assert json.loads(sent) == {"n": 5, "url": '/a/b?c&d#"é', "all": [[1, None]]}


def test_a_value_cannot_lead_a_url_to_another_path(machine, service):
    base, received = service
    each = typed("a", "for_each", items="['..']", body=[post(base + "/u/${{ item }}")])
    assert "`item` is '..'" in error_of(machine.run(each, exit=2), "a")
    assert received == []


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"input": "${{ not_null(nodes.a.result).stdot }}"}, "is null"),
        ({"timeoutMs": "${{ nodes.a.result.stdout }}"}, "Convert it with from_json()"),
        ({"env": "${{ {A: nodes.a.result.signal} }}"}, "has a null"),
        ({"input": "${{ nodes.a.result.stdout > `1` }}"}, "to_number()"),
    ],
)
def test_a_value_that_does_not_fit_fails_its_node_before_dispatch(machine, fields, said):
    run = machine.run(step("a", echo("5")), step("b", effect("b", fields=fields)), exit=2)
    assert said in error_of(run, "b")
    assert f"operation.{next(iter(fields))}: " in error_of(run, "b")
    assert machine.ledger == []


def test_the_policy_judges_the_resolved_request(machine):
    (machine.work / "in").write_text(str(machine.root / "out"))
    nodes = step("a", file("read", "in")), step("b", write("${{ nodes.a.result.content }}"))
    assert "path_outside_workspace" in error_of(machine.run(*nodes, exit=2), "b")
    assert not (machine.root / "out").exists()


def test_a_sample_causes_no_denial(machine):
    (machine.work / "in").write_text(str(machine.work)[1:])
    nodes = step("a", file("read", "in")), step("b", write("/${{ nodes.a.result.content }}/out"))
    machine.run(*nodes)
    assert (machine.work / "out").exists()


def test_inputs_and_resolved_values_are_sealed_and_redacted(machine):
    secret = "plain-words-4417"
    failing = {
        "key": "${{ inputs.map.missing }}",
        "type": "${{ abs(inputs.x) }}",
        "parse": "${{ from_json(inputs.x) }}",
    }
    nodes = [
        step("a", echo("${{ inputs.x }}")),
        step("b", write("out", "${{ nodes.a.result.stdout }}")),
        typed("each", "for_each", items="[inputs.x]", body=[echo("${{ item }}")]),
        step("guard", echo(), when="inputs.x", onFailure="continue"),
        *(step(name, echo(text), onFailure="continue") for name, text in failing.items()),
    ]
    inputs = {"x": {}, "map": {"type": "object"}}
    flags = ["--yes", "--quiet", "--id", "r", *setting(x=secret, map=json.dumps({secret: 1}))]
    path = machine.save({"name": "n", "nodes": nodes, "inputs": inputs})
    done = machine.call("-v", "workflow", "run", path, *flags, input="")
    assert json.loads(done.stdout)["status"] == "partially_complete"
    assert secret in (machine.work / "out").read_text()

    tasks = machine.melra("tasks")["tasks"]
    shown = [done.stdout, done.stderr, tasks, machine.inspect("r")]
    shown += [machine.melra("workflow", "events", "r")]
    shown += [machine.melra("inspect", task["id"]) for task in tasks]
    assert secret not in json.dumps(shown)
    assert secret in json.dumps(machine.inspect("r", "--reveal"))
    stored = b"".join(each.read_bytes() for each in machine.home.rglob("*") if each.is_file())
    assert secret.encode() not in stored


def test_a_value_in_a_goal_a_path_or_a_prompt_reaches_disk_only_sealed(machine):
    nodes = (
        step("a", {**write("${{ inputs.x }}"), "goal": "${{ inputs.x }}"}),
        typed("ask", "human_input", "a", prompt="${{ inputs.x }} ${{ nodes.a.result.size }}?"),
    )
    run = run_with(machine, ["--yes", *setting(x="word-4417")], *nodes, inputs={"x": {}}, exit=4)
    assert run["nodes"]["ask"]["prompt"] == "word-4417 4?"
    stored = b"".join(each.read_bytes() for each in machine.home.rglob("*") if each.is_file())
    assert b"word-4417" not in stored
