"""A store with a little of everything in it, made by the real engine."""

import sys

from tests.support.documents import command, effect, exists, file, info, node, typed, undo, write
from tests.support.machine import until

HOSTILE = '<img src=x onerror="alert(1)"><script>alert(2)</script>'
ODD_RUN = "odd/run#1?x=%41"

ONBOARDING = """\
import melra

@melra.read
def load_team(): return ["ada", "grace", "linus"]

@melra.mutation
def create_account(name): return name

@melra.mutation(undo=lambda result: None)
def order_laptop(name): return name

@melra.mutation
def send_welcome(names): return len(names)

@melra.workflow
def equip(name):
    order_laptop(name)

@melra.workflow
def onboard_team():
    team = load_team()
    create_account.map(team, key=str)
    equip("ada")
    send_welcome(team)
    melra.ask("Announce the new team to everyone?", name="announce", choices=["yes", "no"])

if __name__ == "__main__":
    with melra.Engine() as engine:
        engine.run(onboard_team, run_id="onboarding")
"""


def aim(goal, request):
    return request | {"goal": goal}


def release():
    packages = [aim("Build the package for ${{ item }}", write("dist/${{ item }}.tar"))]
    notes = file("write", "NOTES.md", exists("NOTES.md"), content="Faster.")
    upload = effect("upload", hold=True)
    nodes = [
        node("checkout", aim("Check out the release branch", command("ls"))),
        node("lint", aim("Lint the sources", command("ls")), "checkout"),
        node("unit-tests", aim("Run the unit tests", command("ls")), "checkout"),
        node("changelog", aim("Write the release notes", notes), "checkout"),
        typed("build", "for_each", "lint", "unit-tests", items="inputs.targets", body=packages),
        node("translate", aim("Translate the notes", info()), "changelog") | {"when": "`false`"},
        typed("sign-off", "human_input", "changelog", prompt="Are the notes ready to publish?")
        | {"choices": ["yes", "no"]},
        node("upload", aim("Upload 2.4.0 to the package index", upload), "build"),
        typed("go-live", "approval", "build", forNodeId="deploy"),
        node("deploy", aim("Switch production to 2.4.0", write("live.txt")), "go-live"),
        undo("upload", aim("Withdraw the upload", write("withdrawn.txt"))),
        node("announce", aim("Announce it", write("news.txt")), "upload", "deploy", "sign-off"),
    ]
    targets = {"type": "array", "default": ["linux", "macos", "windows", "wasm", "arm", "bsd"]}
    return {"name": "Release 2.4.0", "inputs": {"targets": targets}, "nodes": nodes}


def seed(machine):
    """Gives the ids of the tasks that tests look at."""

    def run(run_id, document, *flags):
        done = machine.call("workflow", "run", machine.save(document), "--id", run_id, *flags)
        assert done.returncode != 1, done.stderr

    unattended = [{"capability": "file.write"}, {"capability": "terminal.run"}]
    machine.policy(preapproved=unattended)
    (machine.work / "dist").mkdir()

    booking = [
        node("reserve", aim("Reserve the stock", write("reserved.txt"))),
        undo("reserve", aim("Release the stock", write("released.txt"))),
        node("charge", aim("Charge the card", effect("charge", exit=3)), "reserve"),
        node("ship", aim("Book the courier", write("shipped.txt")), "charge"),
    ]
    run("order-1041", {"name": "Fulfil an order", "nodes": booking})

    odd = [node("__proto__", aim(HOSTILE, info())), typed("constructor", "checkpoint", "__proto__")]
    run(ODD_RUN, {"name": "<b>Bold</b> \u202egnp.exe", "nodes": odd})

    (machine.work / "onboarding.py").write_text(ONBOARDING)
    assert machine.call("onboarding.py", program=[sys.executable]).returncode == 0

    backup = {"name": "Nightly backup", "nodes": [node("look", aim("Measure the disk", info()))]}
    machine.melra("workflow", "plan", machine.save(backup), "--id", "backup")
    machine.melra("workflow", "pause", "backup")

    summary = file("write", "summary.md", {"type": "semantic", "question": "Is it fair?"})
    summary["operation"]["content"] = "Sales rose."
    judged = machine.call("run", "--request", machine.save(aim("Summarise the quarter", summary)))
    assert judged.returncode != 1, judged.stderr
    denied = machine.task(aim("Clean the build cache", command("rm", "-r", "cache")), exit=4)

    machine.melra("workflow", "plan", machine.save(release()), "--id", "release-2.4.0")
    driver = machine.spawn("workflow", "resume", "release-2.4.0")
    # Not `kill_during`, whose --yes would open the gate.
    until(lambda: "upload" in machine.ledger)
    driver.kill()
    driver.communicate()
    machine.lose_outcomes("upload")
    nodes = machine.melra("workflow", "resume", "release-2.4.0", exit=2)["nodes"]
    return {
        "denied": denied["task"]["id"],
        "parked": nodes["upload"]["taskIds"][-1],
        "verified": nodes["changelog"]["taskIds"][-1],
    }
