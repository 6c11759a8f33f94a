"""The runs that lose power. To cover another kind of node, add one to `WORKLOADS`."""

from collections.abc import Callable
from dataclasses import dataclass, field

from crash_tests.power import programs
from crash_tests.power.judge import RUN_ID
from crash_tests.power.operator import Operator
from crash_tests.world.provider import post
from crash_tests.world.workflows import LOOKS_RIGHT
from tests.support.documents import (
    command,
    definition,
    exists,
    file,
    info,
    node,
    request,
    typed,
    undo,
    write,
)


@dataclass(frozen=True)
class Workload:
    name: str
    begin: Callable  # given an engine and the site
    script: str  # the operator's moves, between `begin` and `finish`
    # What must land once, by node, or by `node/lane/step` past a node's first request.
    effects: dict[str, str]
    ending: str = "verified_complete"
    given: dict[str, str] = field(default_factory=dict)  # the workspace's files
    leaves: dict[str, str | None] = field(default_factory=dict)
    always_in_doubt: tuple[str, ...] = ()  # these park with no fault, so that is not counted

    @property
    def moves(self):
        return tuple(getattr(Operator, move) for move in f"begin {self.script} finish".split())


def _planning(nodes):
    return lambda engine, site: engine.plan(definition(*nodes(site)), run_id=RUN_ID)


def _running(workflow):
    return lambda engine, site: engine.run(workflow, str(site.ledger), run_id=RUN_ID)


def _tee(site, effect, *files, **more):
    return command("tee", "-a", str(site.ledger), *files, fields={"input": effect}, **more)


def _step(name, site, effect):
    entry = [str(site.ledger), effect]
    call = {"kind": "python", "action": "call", "function": name, "args": [entry]}
    return request(call)


def _file_changes(site):
    return (
        node("replace", write("old.txt", "new")),
        node("make", file("mkdir", "box"), "replace"),
        node("move", file("move", "old.txt", destination="box/moved.txt"), "make"),
        node("delete", file("delete", "tree", recursive=True), "move"),
    )


def _wave(site):
    return (
        *(node(name, write(f"{name}.txt")) for name in ("one", "two", "old")),
        *(node(name, write(f"shared/{name}.txt")) for name in ("left", "right")),
        node("move", file("move", "here.txt", destination="there.txt")),
        node("delete", file("delete", "junk.txt")),
    )


def _review(site):
    return (
        node("look", info()),
        typed("ask", "human_input", "look", prompt="Go on?"),
        typed("gate", "approval", "ask", forNodeId="write"),
        node("write", write("deep/report.txt", "approved"), "gate"),
    )


def _branches(site):
    lanes = [
        [write("left.txt"), file("delete", "junk.txt")],
        [_step("power.charge", site, "right")],
    ]
    return (
        typed("fan", "parallel", branches=lanes),
        typed("saved", "checkpoint", "fan"),
        node("last", write("last.txt"), "saved"),
    )


def _commands(site):
    witnessed = _tee(site, "witnessed", "done.txt", reconciliation=[exists("done.txt")])
    return node("witnessed", witnessed), node("bare", _tee(site, "bare"), "witnessed")


def _saga(site):
    return (
        node("write", write("draft.txt")),
        undo("write", file("delete", "draft.txt")),
        node("fail", file("read", "missing") | {"budget": {"maxRetries": 0}}, "write"),
    )


def _called_off(site):
    return (
        node("book", _step("power.send", site, "book")),
        undo("book", write("apology.txt")),
        typed("ask", "human_input", "book", prompt="Go on?"),
    )


def _requests(site):
    order_id = "${{ from_json(nodes.order.result.content).id }}"
    return (
        node("order", post(site.provider, "order", probed=True)),
        node("ship", post(site.provider, f"ship-{order_id}")),
        node("throttled", post(site.provider, "throttled"), "ship"),
    )


def _items(site):
    body = [post(site.provider, "pack-${{ item }}", probed=True), write("${{ item }}.txt")]
    return (typed("each", "for_each", items="['a', 'b', 'c']", concurrency=2, body=body),)


def _timers(site):
    unanswered = {"after": ["ask"], "when": "nodes.ask.status == 'failed'"}
    return (
        typed("nap", "sleep", durationMs=5),
        typed("ask", "human_input", "nap", prompt="Go on?", timeoutMs=5, onFailure="continue"),
        node("proceed", write("proceed.txt"), "ask"),
        node("escalate", write("escalate.txt")) | unanswered,
    )


def _judged(site):
    draft = write("draft.txt") | {"requiredEvidence": [LOOKS_RIGHT]}
    return node("draft", draft), node("keep", write("kept.txt"), "draft")


WORKLOADS = [
    Workload(
        "file changes",
        _planning(_file_changes),
        "advance reopen",
        {"replace": "+old.txt", "make": "+box", "move": "+moved.txt", "delete": "-tree"},
        given={"old.txt": "old", "tree/leaf.txt": "leaf"},
        leaves={"old.txt": None, "box/moved.txt": "new", "tree": None},
    ),
    Workload(
        "a wave of file changes",
        _planning(_wave),
        "",
        {name: f"+{name}.txt" for name in ("one", "two", "old", "left", "right")}
        | {"move": "+there.txt", "delete": "-junk.txt"},
        given={"old.txt": "old", "here.txt": "moved", "junk.txt": "junk"},
        leaves={f"{n}.txt": "text" for n in ("one", "two", "old", "shared/left", "shared/right")}
        | {"here.txt": None, "there.txt": "moved", "junk.txt": None},
    ),
    Workload(
        "an answer and an approval",
        _planning(_review),
        "resume switch pause answer switch resume switch approve",
        {"write": "+report.txt"},
        leaves={"deep/report.txt": "approved"},
    ),
    Workload(
        "branches and a checkpoint",
        _planning(_branches),
        "",
        {"fan": "+left.txt", "fan/0/1": "-junk.txt", "fan/1/0": "right", "last": "+last.txt"},
        given={"junk.txt": "junk"},
        leaves={"left.txt": "text", "junk.txt": None, "last.txt": "text"},
    ),
    Workload("commands", _planning(_commands), "", {"witnessed": "witnessed", "bare": "bare"}),
    Workload(
        "compensation",
        _planning(_saga),
        "switch",
        {"write": "+draft.txt", "undo-write": "-draft.txt"},
        ending="failed",
        leaves={"draft.txt": None},
    ),
    Workload(
        "a cancel",
        _planning(_called_off),
        "resume pause reopen cancel",
        {"book": "book", "undo-book": "+apology.txt"},
        ending="cancelled",
        leaves={"apology.txt": "text"},
    ),
    Workload(
        "requests that pass data",
        _planning(_requests),
        "",
        {"order": "order", "ship": "ship-id-order", "throttled": "throttled"},
    ),
    Workload(
        "a for_each",
        _planning(_items),
        "",
        {"each": "pack-a", "each/1/0": "pack-b", "each/2/0": "pack-c"}
        | {"each/0/1": "+a.txt", "each/1/1": "+b.txt", "each/2/1": "+c.txt"},
        leaves={f"{item}.txt": "text" for item in "abc"},
    ),
    Workload(
        "a sleep and a timeout",
        _planning(_timers),
        "advance switch",
        {"escalate": "+escalate.txt"},
        ending="partially_complete",
        leaves={"escalate.txt": "text", "proceed.txt": None},
    ),
    Workload(
        "a judgement",
        _planning(_judged),
        "resume switch judge",
        {"draft": "+draft.txt", "keep": "+kept.txt"},
        leaves={"draft.txt": "text", "kept.txt": "text"},
    ),
    Workload(
        "a Python run that waits",
        _running(programs.order),
        "switch answer switch resume approve reopen",
        {"power.charge#1": "charge", "power.publish#1": "publish", "power.send#1": "send"},
    ),
    Workload(
        "a Python map",
        _running(programs.fan_out),
        "",
        {f"power.charge#1[{number}]": f"charge {number}" for number in range(3)}
        | {f"power.send#1[{number}]": f"send {number}" for number in range(2)},
    ),
    Workload(
        "a Python run that is resolved and undone",
        _running(programs.regret),
        "switch",
        {"power.charge#1": "first", "power.lose_reply#1": "doubted", "power.charge#2": "second"}
        | {"power.charge#1:undo": "undo first", "power.charge#2:undo": "undo second"},
        ending="failed",
        always_in_doubt=("doubted",),
    ),
]
