"""Python workflows through the command. A real process is used where loading code is the point."""

import json
import shlex

import pytest

from tests.api import shop
from tests.support.machine import last_task, phrase_for

APP = ("--app", shop.FILE)
FINALISED = """\
import os
class Notes:
    def __del__(self, write=os.write, file=os.open("notes", os.O_WRONLY | os.O_CREAT)):
        write(file, b"kept")
notes = Notes()
notes.itself = notes
"""
TYPED = {"count": "3", "price": "1.10", "day": "2030-01-02"}


def start(name, *flags, verb="run", **settings):
    pairs = [word for pair in settings.items() for word in ("--set", "=".join(pair))]
    return ("workflow", verb, f"{shop.FILE}:{name}", "--id", "r", *pairs, *flags)


def follow(machine, view, words, exit=0):
    line = next(each["command"] for each in view["next"] if words in each["command"])
    return machine.melra(*shlex.split(line)[1:], exit=exit)


def test_settings_are_converted_by_the_workflows_annotations(cli, engine):
    assert cli.melra(*start("typed", **TYPED, rush="true"))["status"] == "verified_complete"
    assert engine.get("r").result == "(3, Decimal('1.10'), datetime.date(2030, 1, 2), True)"


@pytest.mark.parametrize("text", ["007", "true", "null", "a=b"])
def test_a_setting_for_a_string_stays_a_string(cli, engine, text):
    cli.melra(*start("order"), "--set", f"name={text}")
    assert engine.run(shop.order, text, run_id="r").result == cli.ledger == [text, "last"]


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({**TYPED, "count": "three"}, "count"),
        ({**TYPED, "price": "cheap"}, "price"),
        ({**TYPED, "rush": "perhaps"}, "rush"),
        ({**TYPED, "colour": "red"}, "colour"),
        ({"count": "3", "price": "1"}, "day"),
    ],
)
def test_a_bad_setting_is_named_and_nothing_is_planned(cli, engine, settings, named):
    assert named in cli.error(*start("typed", **settings))
    assert engine.runs() == []


@pytest.mark.parametrize("ending", ["", ":", ":nothing", ":checked"])
def test_a_name_that_is_no_workflow_gets_a_list_of_those_that_are(cli, ending):
    assert "shop.py:order" in cli.error("workflow", "run", shop.FILE + ending)


def test_a_missing_file_or_module_is_named(cli):
    assert "gone.py is not a file" in cli.error("workflow", "run", "gone.py:order")
    assert "no_such_module" in cli.error("workflow", "run", "no_such_module:order")


@pytest.mark.parametrize("line", ["import not_installed", "def broken(:", "raise SystemExit(0)"])
def test_a_file_that_will_not_import_is_reported_with_its_line(cli, line, request):
    name = f"broken_{request.node.callspec.indices['line']}.py"
    (cli.work / name).write_text(f"import melra\n{line}\n")
    said = cli.error("workflow", "run", f"{name}:flow")
    assert f"{name}:2" in said or "line 2" in said


def test_the_same_id_with_other_settings_is_an_error(cli):
    for _ in range(2):
        cli.melra(*start("order"), "--set", "name=a")
    assert "`name`" in cli.error(*start("order"), "--set", "name=b")
    assert cli.ledger == ["a", "last"]


def test_what_a_body_or_step_prints_stays_out_of_the_json(machine):
    done = machine.call(*start("talking"))
    assert json.loads(done.stdout)["status"] == "verified_complete"
    assert done.stderr.count("chatter") == 2


def test_an_apps_finalisers_run_at_exit(machine):
    (machine.work / "careless.py").write_text(FINALISED)

    machine.call("workflow", "resume", "missing", "--app", "careless.py")

    assert (machine.work / "notes").read_text() == "kept"


def test_what_a_steps_child_process_prints_stays_out_of_the_json(machine):
    assert machine.melra(*start("talking", by_child="true"))["status"] == "verified_complete"


@pytest.mark.parametrize("workflow", ["order", "gathered", "mapped"])
def test_plan_executes_nothing_and_advance_takes_it_on_to_the_end(cli, workflow):
    assert cli.melra(*start(workflow, verb="plan"), "--set", "name=a")["status"] == "planned"
    assert cli.ledger == []
    statuses = [cli.melra("workflow", "advance", "r", *APP)["run"]["status"] for _ in range(4)]
    assert (statuses[0], statuses[-1]) == ("running", "verified_complete")
    assert len(cli.ledger) == len(set(cli.ledger)) >= 2


def test_resume_without_the_code_says_how_to_load_it_and_melra_app_does_that(engine, machine):
    engine.run(shop.asked, run_id="r")
    assert f"--app {shop.FILE}" in machine.error("workflow", "resume", "r", "--input", "size=small")
    machine.env["MELRA_APP"] = "tests.api.shop"
    assert machine.melra("workflow", "resume", "r")["status"] == "verified_complete"
    assert machine.ledger == ["first", "small"]


def test_every_app_that_is_given_is_loaded(engine, machine):
    engine.run(shop.asked, run_id="r")
    (machine.work / "other.py").touch()
    resumed = machine.melra(
        "workflow", "resume", "r", "--input", "size=small", *APP, "--app", "other.py"
    )
    assert resumed["status"] == "verified_complete"


def test_retry_without_the_code_changes_nothing_and_the_printed_command_works(cli, machine):
    failed = cli.melra(*start("shipped"), exit=2)
    assert "--app" in machine.error("workflow", "retry", "r")
    assert cli.inspect("r")["status"] == "failed"
    (machine.work / "address").write_text("home")
    assert follow(machine, failed, "retry")["status"] == "verified_complete"
    assert machine.ledger == ["first", "home"]


def test_cancel_needs_no_code_when_there_is_nothing_to_undo(engine, machine):
    engine.run(shop.asked, run_id="r")
    assert machine.melra("workflow", "cancel", "r")["status"] == "cancelled"
    assert machine.ledger == ["first"]


def test_an_undo_is_not_lost_by_cancelling_without_the_code(engine, machine, cli):
    engine.run(shop.asked, run_id="r")
    done = machine.call("workflow", "cancel", "r", "--compensate")
    assert (done.returncode, "--app" in done.stdout + done.stderr) == (1, True)
    assert cli.melra("workflow", "cancel", "r", "--compensate", *APP)["status"] == "cancelled"
    assert machine.ledger == ["first", "undo-first"]


@pytest.mark.parametrize(
    ("workflow", "exit", "words", "last"),
    [("approved", 3, "--approval", "guarded"), ("asked", 4, "size=large", "large")],
)
def test_the_printed_command_ends_the_wait_in_a_new_process(
    cli, machine, workflow, exit, words, last
):
    waiting = cli.melra(*start(workflow), exit=exit)
    assert follow(machine, waiting, words)["status"] == "verified_complete"
    assert machine.ledger == ["first", last]


def test_a_wrong_phrase_approves_nothing_and_yes_approves_what_it_meets(cli):
    node = cli.melra(*start("approved"), exit=3)["nodes"]["shop_guarded#1"]
    wrong = phrase_for(node) + "x"
    assert "approval_phrase" in cli.error("workflow", "resume", "r", *APP, "--approval", wrong)
    assert cli.ledger == ["first"]
    assert cli.resume("r", *APP)["status"] == "verified_complete"


def test_an_input_may_come_with_the_command_that_starts_the_run(cli):
    cli.melra(*start("asked", "--input", "size=small"))
    assert cli.ledger == ["first", "small"]


def test_an_early_input_that_is_not_among_the_choices_does_not_strand_the_run(cli):
    cli.call(*start("asked", "--input", "size=medium"))
    cli.melra(*start("asked", "--input", "size=small"))
    assert cli.ledger == ["first", "small"]


def test_an_input_is_converted_to_what_the_question_returns(cli, engine):
    cli.melra(*start("counted"), exit=4)
    cli.melra("workflow", "resume", "r", *APP, "--input", "count=41")
    assert engine.get("r").result == 42


def test_a_bug_in_the_body_names_its_line_undoes_nothing_and_says_how_to_go_on(cli, machine):
    said = cli.error(*start("buggy"))
    assert "KeyError" in said
    assert "shop.py:" in said
    assert cli.inspect("r")["status"] == "suspended"
    (machine.work / "mended").touch()
    assert machine.melra(*shlex.split(said.splitlines()[-1])[1:])["status"] == "verified_complete"
    assert machine.ledger == ["first"]


def test_a_resolved_result_is_converted_and_a_wrong_one_can_be_put_right(cli, engine):
    task = last_task(cli.melra(*start("doubted"), exit=2), "shop_lossy#1")
    cli.melra("resolve", task, "--as", "applied", "--result", '{"number": "seven"}')
    assert f"melra resolve {task}" in cli.error("workflow", "resume", "r", *APP)
    cli.melra("resolve", task, "--as", "applied", "--result", '{"number": 7, "total": "1.10"}')
    cli.melra("workflow", "resume", "r", *APP)
    assert engine.get("r").result == "(7, Decimal('1.10'))"
    assert cli.ledger == ["lossy"]


def test_resolving_as_printed_without_a_result_leads_to_the_command_that_supplies_it(cli):
    follow(cli, cli.melra(*start("doubted"), exit=2), "--as applied")
    assert "--as applied --result" in cli.error("workflow", "resume", "r", *APP)
    assert cli.ledger == ["lossy"]


def test_secrets_are_shown_only_by_reveal(cli, engine):
    task = last_task(
        cli.melra(*start("signed_in", password="quince-jelly"), exit=3), "shop_sign_in#1"
    )
    cli.resume("r", *APP)
    views = [
        cli.inspect("r"),
        cli.melra("inspect", task),
        cli.melra("workflow", "events", "r"),
        cli.melra("workflow", "list"),
        cli.melra("tasks"),
        engine.events("r"),
    ]
    revealed = str(cli.inspect("r", "--reveal"))
    for secret in ("quince-jelly", "yllej-ecniuq"):
        assert [view for view in views if secret in str(view)] == []
        assert secret in revealed
