"""The workflows under test. To cover something new, add one to `WORKFLOWS`."""

from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

from crash_tests.world import programs
from crash_tests.world.effects import command, file_change
from crash_tests.world.provider import post
from melra.core.machines.run import RunStatus
from tests.support.documents import EXIT_0, definition, exists, file, node, typed, undo

ANSWER = "yes"  # to every question
DIRECTORY = object()
LOOKS_RIGHT = {"type": "semantic", "question": "Does it look right?"}
_PROVIDER = "${{ inputs.provider }}"


class Stage:
    """What a workflow needs around it, such as a screen. They share only the site's files."""

    @contextmanager
    def set_up(self, site):
        """In the harness's process, for the length of a trial."""
        yield

    def enter(self, site, probes):
        """In each of the trial's processes, before its engine opens."""

    def inputs(self, site):
        return {}

    def let_effects_land(self, site):
        """Returns once all that a dead process had set in motion is in the ledger."""

    def judge(self, site, state):
        """Yields a breach and its detail for each further promise that is broken."""
        return ()


@dataclass(frozen=True)
class Workflow:
    """A definition or a Python workflow, and what a run that nobody cancels must come to."""

    name: str
    source: object
    effects: str  # separated by spaces, each as often as it must land
    status: RunStatus = RunStatus.VERIFIED_COMPLETE
    result: object = None
    idempotent: tuple[str, ...] = ()  # effects that may land again
    undoable: tuple[str, ...] = ()  # effects that compensation takes back
    consent: bool = True  # as with --yes; otherwise the operator approves each change
    files_before: dict = field(default_factory=dict)
    files_after: dict | None = None  # the whole workspace
    stage: Stage = field(default_factory=Stage)
    sandbox: str = "auto"
    casualty: str | None = None  # the code with which it may fail once it has been killed

    @property
    def landings(self):
        return Counter(self.effects.split())

    @property
    def needs_provider(self):
        return isinstance(self.source, dict) and "provider" in self.source.get("inputs", {})


def _calling_provider(*nodes):
    return definition(*nodes, inputs={"provider": {}})


def _judged(request):
    return request | {"requiredEvidence": [*request["requiredEvidence"], LOOKS_RIGHT]}


WORKFLOWS = [
    Workflow(
        "bare command",
        definition(node("send", command("send"))),
        "send",
    ),
    Workflow(
        "reconciled command",
        definition(node("send", command("send", reconciled=True))),
        "send",
    ),
    Workflow(
        "no sandbox",
        definition(
            node("send", command("send", reconciled=True)), node("bare", command("bare"), "send")
        ),
        "send bare",
        sandbox="off",
    ),
    Workflow(
        "stale evidence",
        definition(node("send", command("send", reconciled=True))),
        "send",
        files_before={"send.done": ""},
    ),
    Workflow(
        "files",
        definition(
            node("create", file_change("write", "new/created", content="one")),
            node("replace", file_change("write", "replaced", content="two"), "create"),
            node("mkdir", file_change("mkdir", "deep/made", recursive=True), "replace"),
            node("move", file_change("move", "moved", destination="far/arrived"), "mkdir"),
            node("delete", file_change("delete", "deleted"), "move"),
            node("prune", file_change("delete", "tree", recursive=True), "delete"),
        ),
        "created replaced made moved deleted tree",
        files_before={"replaced": "old", "moved": "three", "deleted": "", "tree/leaf": ""},
        files_after={
            **dict.fromkeys(["new", "deep", "deep/made", "far"], DIRECTORY),
            "new/created": "one",
            "replaced": "two",
            "far/arrived": "three",
        },
    ),
    Workflow(
        "people",
        definition(
            typed("go", "human_input", prompt="Go on?", choices=[ANSWER, "no"]),
            typed("gate", "approval", "go", forNodeId="publish"),
            node("publish", command("publish", reconciled=True), "go"),
            typed(
                "review",
                "delegation",
                "publish",
                assignee="editor",
                goal="Review it",
                requiredEvidence=[exists("publish.done")],
            ),
            node("record", file_change("write", "record", content="done"), "review"),
        ),
        "publish record",
        consent=False,
    ),
    Workflow(
        "branches",
        definition(
            node("build", command("build", reconciled=True)),
            typed(
                "choose",
                "condition",
                sourceNodeId="build",
                predicate=EXIT_0,
                whenTrue=[command("ship", reconciled=True)],
                whenFalse=[command("scrap")],
            ),
            typed("saved", "checkpoint", "choose"),
            node("look", file("stat", "ship.done"), "saved"),
        ),
        "build ship",
    ),
    Workflow(
        "parallel",
        definition(
            typed(
                "fan",
                "parallel",
                branches=[
                    [command("first", reconciled=True), command("second", reconciled=True)],
                    [command("beside")],
                    [file_change("write", "note", content="beside")],
                ],
            ),
        ),
        "first second beside note",
    ),
    Workflow(
        "loops",
        definition(
            typed("twice", "bounded_loop", body=[command("lap", reconciled=True)], maxIterations=2),
            typed(
                "until",
                "bounded_loop",
                "twice",
                body=[command("poll", reconciled=True)],
                maxIterations=3,
                until=EXIT_0,
            ),
        ),
        "lap lap poll",
    ),
    Workflow(
        "compensation",
        definition(
            node("book", command("book", reconciled=True)),
            node("bill", command("bill", reconciled=True), "book"),
            node("fail", command("fail", exit_code=1), "bill"),
            undo("book", command("undo-book", reconciled=True)),
            undo("bill", command("undo-bill")),
        ),
        "book bill undo-bill undo-book",
        RunStatus.FAILED,
        undoable=("book", "bill"),
    ),
    Workflow(
        "http",
        _calling_provider(
            node("probed", post(_PROVIDER, "probed", probed=True)),
            node("bare", post(_PROVIDER, "bare"), "probed"),
        ),
        "probed bare",
    ),
    Workflow(
        "refusals",
        _calling_provider(
            node("throttled", post(_PROVIDER, "throttled")),
            node("conflict", post(_PROVIDER, "conflict", probed=True), "throttled"),
        ),
        "throttled conflict",
    ),
    Workflow(
        "data",
        _calling_provider(
            node("order", post(_PROVIDER, "order", probed=True)),
            node("ship", post(_PROVIDER, "ship-${{ from_json(nodes.order.result.content).id }}")),
        ),
        "order ship-id-order",
    ),
    Workflow(
        "for each",
        _calling_provider(
            typed(
                "each",
                "for_each",
                items="['a', 'b', 'c']",
                concurrency=2,
                body=[
                    post(_PROVIDER, "pack-${{ item }}", probed=True),
                    post(_PROVIDER, "post-${{ from_json(previous.content).id }}", probed=True),
                ],
            )
        ),
        "pack-a pack-b pack-c post-id-pack-a post-id-pack-b post-id-pack-c",
    ),
    Workflow(
        "timers",
        definition(
            typed("nap", "sleep", durationMs=20),
            typed("ask", "human_input", "nap", prompt="Go on?", timeoutMs=20, onFailure="continue"),
            typed("hear", "receive", topic="news", timeoutMs=20, onFailure="continue"),
            node("proceed", command("proceed"), "ask"),
            node("escalate", command("escalate", reconciled=True))
            | {"after": ["ask"], "when": "nodes.ask.status == 'failed'"},
        ),
        "escalate",
        RunStatus.PARTIALLY_COMPLETE,
    ),
    Workflow(
        "conditions",
        definition(
            node("check", command("check", reconciled=True)),
            node("fail", command("fail", exit_code=1)) | {"onFailure": "continue"},
            node("alarm", command("alarm")) | {"when": "nodes.check.result.exitCode != `0`"},
            node("tidy", file_change("write", "tidy", content="")) | {"after": ["fail", "alarm"]},
        ),
        "check tidy",
        RunStatus.PARTIALLY_COMPLETE,
    ),
    Workflow(
        "judging",
        definition(
            node("draft", _judged(command("draft", reconciled=True))),
            node("keep", file_change("write", "keep", content="kept"), "draft"),
        ),
        "draft keep",
    ),
    Workflow(
        "python",
        programs.plain,
        "charge upsert email",
        result=["price", "charge", "upsert", "email"],
        idempotent=("upsert",),
        undoable=("charge", "email"),
    ),
    Workflow(
        "python map",
        programs.fanning_out,
        "north south west",
        result=["north", "south", "west"],
        undoable=("north", "south", "west"),
    ),
    Workflow(
        "python ask",
        programs.asking,
        "label parcel",
        result=[ANSWER, "parcel"],
        consent=False,
    ),
    Workflow(
        "python undo",
        programs.undoing,
        "reserve notify undo-notify undo-reserve",
        RunStatus.FAILED,
        undoable=("reserve", "notify"),
    ),
    Workflow(
        "python async",
        programs.awaiting,
        "left right up down",
        result=["left", "right", "up", "down", ANSWER],
    ),
]

BY_NAME = {workflow.name: workflow for workflow in WORKFLOWS}
