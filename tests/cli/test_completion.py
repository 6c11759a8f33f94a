import subprocess

import pytest

from tests.support.documents import definition, file, info, node, write
from tests.support.machine import last_task, require


def offered(cli, line):
    words = f"melra {line}".split(" ")
    cli.env |= {
        "_MELRA_COMPLETE": "bash_complete",
        "COMP_WORDS": " ".join(words),
        "COMP_CWORD": str(len(words) - 1),
    }
    try:
        done = cli.call()
    finally:
        del cli.env["_MELRA_COMPLETE"]
    assert (done.returncode, done.stderr) == (0, "")
    return [each.removeprefix("plain,") for each in done.stdout.split()]


def plan(cli, run_id):
    cli.melra("workflow", "plan", cli.save(definition(node("a", info()))), "--id", run_id)


def test_each_command_is_offered_the_ids_that_it_can_act_on(cli):
    failed = cli.run(node("a", file("read", "missing")), exit=2)
    waiting = cli.waiting(node("a", write("out")))
    before = cli.event_count
    assert offered(cli, "workflow inspect ") == [waiting["id"], failed["id"]]
    assert offered(cli, f"workflow inspect {failed['id'][:7]}") == [failed["id"]]
    assert offered(cli, "workflow resume ") == [waiting["id"]]
    assert offered(cli, "workflow retry ") == [failed["id"]]
    assert offered(cli, "approve ") == [last_task(waiting, "a")]
    assert offered(cli, f"approve {last_task(failed, 'a')[:7]}") == []
    assert offered(cli, "inspect ") == [last_task(waiting, "a"), last_task(failed, "a")]
    assert offered(cli, f"workflow graph {failed['id'][:7]}") == [failed["id"]]
    assert offered(cli, "workflow graph rel") == ["file,rel"]
    assert cli.event_count == before


def test_an_id_that_a_shell_would_act_on_is_not_offered(cli):
    for run_id in ("a$(b)", "a;b", "a*", "a-b"):
        plan(cli, run_id)
    assert offered(cli, "watch a") == ["a-b"]


def test_completing_creates_no_store_and_runs_no_code(cli):
    (cli.work / "app.py").write_text("open('ran', 'w').close()")
    cli.env["MELRA_APP"] = "app.py"
    assert offered(cli, "workflow resume --app app.py ") == []
    assert offered(cli, "workflow resume --no") == ["--no-wait"]
    assert not (cli.work / "ran").exists()
    assert not cli.home.exists()


def test_completing_says_nothing_about_a_store_that_will_not_open(cli):
    cli.home.mkdir()
    (cli.home / "melra.sqlite").write_text("not a store")
    assert offered(cli, "approve ") == []


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_a_script_is_printed_as_it_is_when_piped(cli, shell):
    assert f"_MELRA_COMPLETE={shell}_complete" in (script := cli.call("completion", shell).stdout)
    assert cli.melra("completion", shell, "--json")["script"] + "\n" == script


def test_bash_completes_an_id_with_the_script(cli):
    require("bash")
    plan(cli, "release-42")
    lines = """eval "$(melra completion bash)"
        COMP_WORDS=(melra workflow resume rel) COMP_CWORD=3
        _melra_completion melra; echo "${COMPREPLY[@]}" """
    done = subprocess.run(["bash", "-c", lines], env=cli.env, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("release-42\n", "")
