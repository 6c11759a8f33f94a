"""A run is driven by, and answered from, only the code and the folder that began it."""

import json
import shlex
import shutil
import sys

import pytest

from tests.support.documents import definition, node, request, typed, write
from tests.support.machine import until

DONE = "verified_complete"
APP = """\
import os, sys, melra

def note(line):
    with open({ledger!r}, "a") as ledger:
        print(line, file=ledger)

@melra.verifier("fine")
def fine(result, params):
    return True

@melra.mutation(undo=lambda _: note("{who}-undid"))
def act():
    note("{who}")

@melra.workflow
def main():
    act()
    melra.ask("Go on?", name="go")
    act()
    return "{who}"

if __name__ == "__main__":
    with melra.Engine() as engine:
        try:
            if sys.argv[1:] == ["recover"]:
                print([handle.wait().status.value for handle in engine.recover()])
            else:
                print(engine.run(main, run_id="r").status)
        except melra.MelraError as error:
            sys.exit(str(error))
"""
ASKING = typed("go", "human_input", prompt="Go on?")
WRITING = definition(ASKING, node("w", write("done"), "go"))


class Projects:
    def __init__(self, machine, is_default_home):
        self.machine, self.root = machine, machine.root
        del machine.env["MELRA_WORKSPACE"]
        if is_default_home:
            del machine.env["MELRA_HOME"]
        machine.policy(preapproved=[{"capability": "python.call"}, {"capability": "file.write"}])

    def make(self, file, who=None, project=None):
        (path := self.root / file).parent.mkdir(parents=True, exist_ok=True)
        ledger = str(self.machine.work / "ledger")
        path.write_text(APP.format(ledger=ledger, who=who or file.partition("/")[0]))
        (path.parent / "w.json").write_text(json.dumps(WRITING))
        if project:
            (path.parent / "pyproject.toml").write_text(f'[project]\nname = "{project}"\n')

    def python(self, folder, *args):
        done = self.machine.call(*args, program=[sys.executable], cwd=self.root / folder)
        return (done.stdout + done.stderr).strip()

    def melra(self, folder, *args, exit=0):
        return self.machine.melra("workflow", *args, exit=exit, cwd=self.root / folder)

    def error(self, folder, *args):
        return self.machine.error("workflow", *args, cwd=self.root / folder)

    def begin(self, folder, file="app.py"):
        """Leaves the run `r` with its answer, and nobody to drive it."""
        assert self.python(folder, file) == "awaiting_input"
        self.python(folder, "-c", "import melra; melra.Engine().answer('r', 'go', 'yes')")

    def follow(self, message):
        line = next(line for line in message.splitlines() if "run: melra " in line)
        return self.machine.melra(*shlex.split(line.rpartition("run: melra ")[2]))["moved"]


@pytest.fixture
def default(machine):
    return Projects(machine, is_default_home=True)


@pytest.fixture
def chosen(machine):
    return Projects(machine, is_default_home=False)


@pytest.fixture(params=[True, False], ids=["default home", "chosen store"])
def any_store(request, machine):
    return Projects(machine, request.param)


@pytest.mark.parametrize(("other", "is_gone"), [("b/app.py", False), ("a/b.py", True)])
def test_another_files_workflow_neither_drives_nor_answers(any_store, machine, other, is_gone):
    any_store.make("a/app.py")
    any_store.make(other, "b")
    any_store.begin("a")
    if is_gone:
        (machine.root / "a/app.py").unlink()
    folder, file = other.split("/")
    assert any_store.python(folder, file).startswith("workflow_id_conflict")
    assert any_store.python(folder, file, "recover").startswith("[]\nmelra: left alone: r was")
    assert "code_not_loaded" in any_store.error(folder, "resume", "r", "--app", file)
    any_store.error(folder, "cancel", "r", "--compensate", "--app", file)
    assert machine.ledger == ["a"]


def test_a_worker_leaves_another_files_run_until_it_has_moved(chosen, machine):
    chosen.make("a/billing.py")
    chosen.make("a/cleanup.py", "b")
    chosen.begin("a", "billing.py")
    worker = machine.spawn("worker", "--app", machine.root / "a/cleanup.py")
    said = until(lambda: "code_not_loaded" in (line := worker.stderr.readline()) and line)
    assert machine.ledger == ["a"]
    assert chosen.follow(said) == ["r"]
    until(lambda: machine.ledger == ["a", "b"])


def test_a_finished_run_does_not_answer_for_a_copy_of_its_project(default, machine):
    for folder in "ab":
        default.make(f"{folder}/app.py", "same", project="shop")
    default.begin("a")
    assert default.python("a", "app.py") == DONE
    assert default.python("b", "app.py").startswith("workflow_id_conflict")


def test_a_script_goes_on_from_any_folder_but_a_shared_tool_does_not(default, machine):
    default.make("tools/app.py")
    for folder in "ab":
        (machine.root / folder).mkdir()
    default.begin("a", "../tools/app.py")
    assert "was begun in" in default.python("b", "../tools/app.py")
    assert default.python("tools", "app.py") == DONE


def test_code_with_no_file_belongs_to_its_folder(default, machine):
    for folder in "ab":
        default.make(f"{folder}/app.py")
    pasted = {each: ["-c", (machine.root / each / "app.py").read_text()] for each in "ab"}
    assert default.python("a", *pasted["a"]) == "awaiting_input"
    assert default.follow(default.python("b", *pasted["b"])) == ["r"]
    assert default.python("b", *pasted["b"]) == "awaiting_input"


def test_a_project_that_was_only_moved_goes_on(any_store, machine):
    any_store.make("a/app.py")
    any_store.begin("a")
    (machine.root / "a").rename(machine.root / "b")
    assert (any_store.python("b", "app.py"), machine.ledger) == (DONE, ["a", "a"])


@pytest.mark.both_stores
def test_a_new_release_goes_on_after_the_printed_command_and_the_old_one_stops(chosen, machine):
    chosen.make("v1/shop/app.py")
    chosen.make("v2/shop/app.py")
    chosen.begin("v1", "shop/app.py")
    assert chosen.follow(refusal := chosen.python("v2", "shop/app.py")) == ["r"]
    assert chosen.follow(refusal) == []
    assert chosen.python("v1", "shop/app.py").startswith("workflow_id_conflict")
    assert (chosen.python("v2", "shop/app.py"), machine.ledger) == (DONE, ["v1", "v2"])
    assert chosen.melra("v2", "inspect", "r")["workspace"] == str(machine.root / "v2")
    assert machine.melra("log", "verify")["ok"]


def test_releases_of_a_named_project_need_no_command(chosen, machine):
    for folder in ("v1", "v2"):
        chosen.make(f"{folder}/app.py", project="shop")
    chosen.begin("v1")
    assert (chosen.python("v2", "app.py"), machine.ledger) == (DONE, ["v1", "v2"])


def test_a_link_to_the_current_release_needs_no_command(chosen, machine):
    for folder in ("v1", "v2"):
        chosen.make(f"{folder}/app.py")
    (current := machine.root / "current").symlink_to("v1")
    chosen.begin(".", "current/app.py")
    current.unlink()
    current.symlink_to("v2")
    assert chosen.python("current", "app.py") == DONE


@pytest.mark.parametrize("is_named", [True, False])
def test_another_project_at_the_same_path_is_not_the_same(chosen, machine, is_named):
    chosen.make("app/app.py", "shop", project="shop")
    chosen.begin("app")
    chosen.make("app/app.py", "mailer", project="mailer")
    if not is_named:
        (machine.root / "app" / "pyproject.toml").unlink()
    assert chosen.python("app", "app.py").startswith("workflow_id_conflict")


def test_a_definitions_id_does_not_answer_in_another_folder(any_store, machine):
    run = ["run", "w.json", "--id", "r", "--input", "go=yes"]
    for folder in "ab":
        any_store.make(f"{folder}/app.py")
    assert [any_store.melra("a", *run)["status"] for _ in range(2)] == [DONE, DONE]
    assert "workflow_id_conflict" in any_store.error("b", *run)


def test_a_definition_whose_folder_has_moved_waits_for_the_printed_command(default, machine):
    default.make("a/app.py")
    default.melra("a", "run", "w.json", "--id", "r", exit=4)
    shutil.move(machine.root / "a", machine.root / "b")
    assert default.follow(default.error("b", "resume", "r", "--input", "go=yes")) == ["r"]
    assert default.melra("b", "resume", "r")["status"] == DONE
    assert (machine.root / "b/done").exists()


@pytest.mark.parametrize("needs", ["step", "verifier"])
def test_a_definition_takes_no_other_files_step_or_verifier(chosen, machine, needs):
    step = request({"kind": "python", "action": "call", "function": "act"})
    verified = request({"kind": "system", "action": "info"}, {"type": "custom", "verifier": "fine"})
    path = machine.save(definition(ASKING, node("n", step if needs == "step" else verified, "go")))
    chosen.make("a/app.py")
    chosen.make("a/other.py", "b")
    waiting = chosen.melra("a", "run", path, "--id", "r", "--app", "app.py", exit=4)
    assert f"--app {machine.root}/a/app.py" in waiting["next"][0]["command"]
    assert f"the {needs}" in chosen.error(
        "a", "resume", "r", "--input", "go=yes", "--app", "other.py"
    )
    assert "workflow_id_conflict" in chosen.error(
        "a", "run", path, "--id", "r", "--app", "other.py"
    )
    assert chosen.melra("a", "resume", "r", "--app", "app.py")["status"] == DONE
    assert "b" not in machine.ledger


def test_a_move_takes_only_what_is_named_and_needs_its_destination(chosen, machine):
    chosen.make("a/app.py")
    chosen.make("a/other.py")
    chosen.begin("a")
    assert "nothing at" in chosen.error("a", "move", "app.py", "nowhere.py")
    assert chosen.melra("a", "move", "app.py", "other.py", "--name", "another")["moved"] == []
    assert chosen.melra("a", "move", "app.py", "other.py", "--name", "main")["moved"] == ["r"]
