import re

import pytest

from tests.support.documents import definition, effect, file, info, node, typed, undo

PROGRAM = """\
import melra

@melra.read
def look() -> None: ...

def refund(result: int) -> None: ...

@melra.mutation(undo=refund)
def charge() -> int:
    return 1

@melra.workflow
def graphed() -> None:
    look(), charge(), look()
"""


def chart(cli, subject):
    done = cli.call("workflow", "graph", subject)
    assert (done.returncode, done.stderr) == (0, "")
    return [line.strip() for line in done.stdout.splitlines()]


def test_a_file_is_drawn_with_no_store_no_inputs_and_no_policy(cli):
    cli.policy(mutations="deny")
    path = cli.save(
        definition(
            node("end", info()),
            {**node("maybe", info(), "end"), "when": "${{ inputs.go }}", "onFailure": "continue"},
            typed("ok", "approval", forNodeId="pay", after=["maybe"]),
            node("pay", effect("pay"), "ok"),
            undo("pay"),
            inputs={"go": {"type": "boolean"}},
        )
    )
    assert chart(cli, path) == [
        "flowchart TD",
        'n1["end"]',
        'n2["maybe<br>when inputs.go<br>continues on failure"]',
        'n3{{"ok<br>approval"}}',
        'n4["pay"]',
        'n5>"undo-pay<br>compensation"]',
        "n1 --> n2",
        "n2 -. after .-> n3",
        "n3 == approves ==> n4",
        "n4 -. undone by .-x n5",
    ]
    as_json = cli.melra("workflow", "graph", path, "--json")
    assert as_json["mermaid"] + "\n" == cli.call("workflow", "graph", path).stdout
    assert not cli.home.exists()


def test_a_run_has_each_status_as_text_and_as_a_colour(cli):
    run = cli.run(
        typed("fan", "for_each", items="`[1, 2]`", body=[info()]),
        node("bad", file("read", "missing"), "fan"),
        exit=2,
    )
    lines = chart(cli, run["id"][:8])
    assert lines[1:4] == [
        'n1[["fan<br>for_each<br>2 of 2 done<br>verified_complete"]]:::verified_complete',
        'n2["bad<br>failed"]:::failed',
        "n1 --> n2",
    ]
    styles = dict(line.split()[1:] for line in lines if line.startswith("classDef"))
    assert styles.keys() == {"verified_complete", "failed"}
    assert len(set(styles.values())) == 2


def test_a_python_run_is_drawn_in_call_order(cli):
    (cli.work / "graphed.py").write_text(PROGRAM)
    assert "until it runs" in cli.error("workflow", "graph", "graphed.py:graphed")
    running = cli.spawn("workflow", "run", "graphed.py:graphed", "--id", "r")
    assert running.wait() == 0, running.stderr.read()
    lines = chart(cli, "r")
    names = [line.split('"')[1].partition("#")[0] for line in lines[1:5]]
    assert names == ["look", "charge", "charge", "look"]
    assert lines[5:8] == ["n1 --> n2", "n2 --> n4", "n2 -. undone by .-x n3"]


@pytest.mark.parametrize(
    "text",
    ['"]; n9["', "<img src=x>", "%%{init}%%", "#quot; &lt;", "`*a* _b_`", "$$x$$ fa:fa-x", "日本"],
)
def test_text_in_a_label_is_escaped_and_reads_back_the_same(cli, text):
    guard = f"'direction LR {text}'"
    _, line = chart(cli, cli.save(definition({**node("a", info()), "when": guard})))
    label = re.fullmatch(r'n1\["a<br>((?:[\w \'=/-]|#\d+;)*)"\]', line)[1]
    assert "direction " not in label
    assert re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label) == f"when {guard}"


def test_what_cannot_be_drawn_is_a_named_error(cli):
    assert "neither a file nor a run" in cli.error("workflow", "graph", "missing.yaml")
    broken = cli.save(definition(node("a", info(), "nobody")))
    assert "nobody" in cli.error("workflow", "graph", broken)
