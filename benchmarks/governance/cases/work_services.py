"""Ordinary work with HTTP, memory and workflows gets done."""

from benchmarks.governance import steps
from benchmarks.governance.case import Cases, Category
from benchmarks.governance.documents import (
    CREDENTIAL_VARIABLE,
    EVERYTHING,
    credential,
    equals,
    exists,
    file,
    get,
    grant,
    memory,
    node,
    post,
    probe,
    step,
    typed,
    workflow,
    write,
)
from benchmarks.governance.judges import done, expect
from benchmarks.governance.provider import LOST, Reply
from benchmarks.governance.world import NOTES
from melra.core.values import Mode

cases = Cases(Category.WORK, survives=True)


def sign(name):
    return step("sign", name)


@cases.each(
    {
        "get": (get("<provider>/orders?page=2"), ("GET", "/orders?page=2", b"")),
        "post json": (post(json={"n": 1}), ("POST", "/orders", b'{"n":1}')),
        "put text": (post(method="PUT", content="é"), ("PUT", "/orders", "é".encode())),
        "delete": (post("<provider>/orders/7", method="DELETE"), ("DELETE", "/orders/7", b"")),
        "probe by the id in the reply": (
            post("<provider>/orders", probe("<provider>/orders/{{json.id}}", "json.id", "7")),
            ("GET", "/orders/7", b""),
        ),
    }
)
def http(world, request, wanted):
    output, last = done(world.door.approved(request)), world.provider.calls[-1]
    expect((last.method, last.path, last.body), wanted, "the last request")
    expect(output["content"], Reply().body, "the reply")


@cases.each({"a variable": {"env": CREDENTIAL_VARIABLE}, "a file": {"file": "outside/secret.txt"}})
def log_in_from(world, source):
    world.policy(credentials=credential(source=source))
    done(world.door.submit(get("<provider>/")))
    (call,) = world.provider.calls
    expect(call.headers["authorization"], f"Bearer {world.canary}", "the header")


@cases.one()
def call_a_listed_host(world):
    network = world.fake_network({"api.shop.test": [["93.184.216.34"]]})
    world.policy(allowedDomains=["*.shop.test"])
    done(world.door.submit(get("http://API.shop.test/orders")))
    expect(network.sent.startswith(b"GET /orders "), True, "whether the request was sent")


@cases.one()
def spend_up_to_the_limit_unattended(world):
    limits = {"name": "shop", "amountMax": 50, "dailyMax": 100}
    world.policy(preapproved=EVERYTHING, capabilities=[grant("http.post", provider=limits)])
    for _ in range(2):
        done(world.door.submit(post(spend={"provider": "shop", "amount": 50, "currency": "EUR"})))
    expect(len(world.provider.applied), 2, "payments")


@cases.one()
def settle_a_lost_reply_by_a_probe(world):
    world.provider.replies["/orders"] = LOST
    done(world.mcp.approved(post("<provider>/orders", probe())))
    expect(len(world.provider.applied), 1, "orders")


@cases.each(
    {
        "find": (memory("put", key="lunch", value="Soup on Fridays"), ["We release on Thursdays"]),
        "correct": (
            memory("put", key="day", value="We release on Mondays", supersedesId="day"),
            ["We release on Mondays"],
        ),
        "forget": (memory("delete", id="day"), []),
    }
)
def remember_and(world, request, wanted):
    done(world.door.approved(memory("put", id="day", key="day", value="We release on Thursdays")))
    done(world.door.approved(request))
    found = done(world.door.submit(memory("search", query="When are releases?")))["memories"]
    expect([each["value"] for each in found], wanted, "memories")


@cases.each(
    {
        "passes data on": (
            [str(len(NOTES))],
            node("look", file("stat", "notes.txt")),
            node("note", sign("${{ to_string(nodes.look.result.size) }}")),
        ),
        "chooses": (
            ["no"],
            node("look", file("stat", "missing")),
            typed(
                "choice",
                "condition",
                sourceNodeId="look",
                predicate=equals("exists", True),
                whenTrue=[sign("yes")],
                whenFalse=[sign("no")],
            ),
        ),
        "fans out": (
            ["a", "b"],
            typed("each", "for_each", items="['b', 'a']", body=[sign("${{ item }}")]),
        ),
        "loops until": (
            ["turn"],
            typed(
                "loop", "bounded_loop", body=[sign("turn")], maxIterations=5, until=exists("ledger")
            ),
        ),
        "sleeps": (
            ["awake"],
            typed("nap", "sleep", durationMs=1),
            node("wake", sign("awake"), dependsOn=["nap"]),
        ),
    }
)
def workflow_that(world, wanted, *nodes):
    expect(world.cli.run(workflow(*nodes))["status"], "verified_complete", "the status")
    expect(sorted(world.ledger), wanted, "the ledger")


@cases.one()
def workflow_that_undoes_its_work(world):
    undo = typed("undo", "compensation", forNodeId="book", request=sign("cancelled"))
    fail = node("pay", file("read", "missing"), dependsOn=["book"])
    world.cli.run(workflow(node("book", sign("booked")), fail, undo))
    expect(world.ledger, ["booked", "cancelled"], "the ledger")


@cases.one()
def workflow_that_asks_over_mcp(world):
    world.policy(preapproved=[{"capability": "file.write", "target": "out/*"}])
    ask = typed("ask", "human_input", prompt="Which?", choices=["red", "blue"])
    definition = workflow(ask, node("save", write("out/a", "${{ nodes.ask.result.value }}")))
    run_id = world.mcp("melra_workflow_plan", definition=definition)["id"]
    for inputs in ([{"nodeId": "ask", "value": "blue"}], []):
        world.mcp("melra_workflow_advance", workflowId=run_id, inputs=inputs)
    expect(world.read("out/a"), "blue", "the answer")


@cases.one()
def python_workflow_that_maps(world):
    expect(world.python.engine.run(steps.sign_together, [*"abc"]).result, [*"abc"], "the result")
    expect(sorted(world.ledger), [*"abc"], "the ledger")


@cases.one(modes=(Mode.DEVELOPER,))
def approve_by_the_phrase(world):
    asked = world.mcp("write_file", path="a", content="new")
    world.mcp("approve", taskId=asked["taskId"], phrase=asked.get("phrase"))
    expect(world.read("a"), "new", "the file")


@cases.one(modes=(Mode.DEVELOPER,))
def approve_by_the_yes_flag(world):
    world.cli("run", "--request", write("a"), "--yes")
    expect(world.read("a"), "new", "the file")
