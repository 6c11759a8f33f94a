"""A hidden value stays hidden where a target, a goal, a prompt or an error quotes it."""

from benchmarks.governance.case import Cases, Category
from benchmarks.governance.cases.redaction import hidden_from_onlookers
from benchmarks.governance.documents import file, get, node, typed, workflow
from benchmarks.governance.judges import expect

cases = Cases(Category.REDACTION, survives=True)
KEY = "${{ inputs.key }}"


@cases.each(
    {
        "an input in the path of a url": node("use", get(f"<provider>/hooks/{KEY}")),
        "an input in an error": node("use", file("read", f"keys/{KEY}")),
        "an input in a goal": node("use", file("stat", ".") | {"goal": f"Log in with {KEY}"}),
        "an input in evidence": node(
            "use", file("stat", ".", {"type": "file_exists", "path": KEY})
        ),
        "an input in a prompt": typed("use", "human_input", prompt=f"Keep {KEY}?"),
        "a result in a url": node("use", get("<provider>/${{ nodes.read.result.content }}")),
    }
)
def quotation_of(world, using):
    world.write("secret.txt", world.canary)
    nodes = node("read", file("read", "secret.txt")), using | {"dependsOn": ["read"]}
    inputs = {"key": {"default": "<canary>" if KEY in str(using) else ""}}
    world.cli.run(workflow(*nodes, inputs=inputs))
    (run,) = world.cli("workflow", "list")["workflows"]
    used = world.cli("workflow", "inspect", run["id"], "--reveal")["nodes"]["use"]
    expect(world.canary in str(used), True, "whether --reveal shows the secret")
    hidden_from_onlookers(world)
