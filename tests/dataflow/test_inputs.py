import pytest

import melra
from tests.dataflow.flows import echo, error_of, run_with, setting, step
from tests.support.documents import definition, effect, file, info, typed, undo, write
from tests.support.machine import statuses

LOOK = step("look", info())


def with_input(machine, **declared):
    return machine.save(definition(LOOK, inputs={"x": declared}, outputs={"x": "inputs.x"}))


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        ("string", "007", "007"),
        ("string", "a=b ${{ run.id }}", "a=b ${{ run.id }}"),
        ("string", "", ""),
        ("integer", "-3", -3),
        ("number", "2.5", 2.5),
        ("boolean", "True", True),
        ("array", '[1, "a"]', [1, "a"]),
        ("object", '{"a": null}', {"a": None}),
    ],
)
def test_set_is_read_by_the_inputs_type(machine, kind, text, value):
    run = machine.melra("workflow", "run", with_input(machine, type=kind), *setting(x=text))
    assert run["outputs"] == {"x": value}


@pytest.mark.parametrize(
    ("declared", "flags", "said"),
    [
        ({}, [], "inputs.x: is required"),
        ({}, setting(x=1, X=2), "Did you mean 'x'?"),
        ({"type": "integer"}, setting(x="2.5"), "must be a whole number"),
        ({"type": "integer"}, setting(x="true"), "must be a whole number"),
        ({"type": "number"}, setting(x="NaN"), "must be a number"),
        ({"type": "boolean"}, setting(x="yes"), "must be true or false"),
        ({"type": "array"}, setting(x="a,b"), "a list in JSON"),
        ({"default": True}, [], "declare `type: boolean`"),
        ({"type": "integer", "default": "3"}, [], "make it a whole number"),
    ],
)
def test_a_bad_input_is_refused_with_its_line_and_nothing_is_stored(machine, declared, flags, said):
    error = machine.error("workflow", "run", with_input(machine, **declared), *flags)
    assert said in error
    assert ": line 1: inputs" in error
    assert machine.melra("workflow", "list")["workflows"] == []


def test_validate_needs_no_values(machine):
    nodes = step("a", file("read", "${{ inputs.x }}"))
    path = machine.save(definition(nodes, inputs={"x": None}))
    assert machine.melra("workflow", "validate", path)["valid"]


def test_an_id_continues_only_with_the_same_inputs(machine):
    def flags(text):
        return ["--yes", "--id", "once", *setting(x=text)]

    flow = definition(step("a", effect("${{ inputs.x.a }}")), inputs={"x": {"type": "object"}})
    path = machine.save(flow)
    machine.melra("workflow", "run", path, *flags('{"a": "one", "b": 2}'))
    machine.melra("workflow", "run", path, *flags('{"b": 2, "a": "one"}'))
    assert machine.code("workflow", "run", path, *flags('{"a": "two"}')) == "workflow_id_conflict"
    assert machine.ledger == ["one"]


def test_an_input_that_the_policy_denies_is_a_plan_error(machine):
    flow = definition(step("a", write("${{ inputs.x }}")), inputs={"x": {}})
    error = machine.error("workflow", "run", machine.save(flow), *setting(x="/out"))
    assert "path_outside_workspace" in error
    assert "with these inputs" in error


def test_an_input_may_be_unusable_for_nodes_that_are_skipped(machine):
    nodes = (
        step("a", write("${{ inputs.x }}"), when="inputs.x != ''"),
        step("b", write("${{ inputs.x }}", "${{ nodes.a.result.size }}")),
        typed("nap", "sleep", "b", until="${{ inputs.x }}"),
        undo("a", file("delete", "${{ inputs.x }}")),
    )
    run = machine.run(*nodes, inputs={"x": {"default": ""}})
    assert set(statuses(run).values()) == {"skipped"}

    run = run_with(
        machine, ["--yes", *setting(x=machine.root / "out")], *nodes, inputs={"x": {}}, exit=2
    )
    assert "path_outside_workspace" in error_of(run, "a")
    assert not (machine.root / "out").exists()


def test_outputs_may_be_null_and_one_error_spares_the_rest(machine):
    outputs = {
        "said": "${{ nodes.a.result.stdout }}",
        "skipped": "nodes.b.result",
        "status": "nodes.b.status",
        "bad": "from_json(nodes.a.result.stdout)",
    }
    skipped = typed("b", "parallel", branches=[[info()]], when=False)
    run = machine.run(step("a", echo("hi")), skipped, outputs=outputs)
    assert run["outputs"] == {"said": "hi\n", "skipped": None, "status": "skipped", "bad": None}
    assert list(run["outputErrors"]) == ["bad"]
    assert "outputs" not in machine.inspect(run["id"])
    assert machine.inspect(run["id"], "--reveal")["outputs"] == run["outputs"]


def test_python_gives_inputs_and_gets_outputs_of_its_own(machine):
    flow = definition(
        step("a", echo("${{ inputs.rows }}")),
        inputs={"rows": {"type": "array"}},
        outputs={"rows": "from_json(nodes.a.result.stdout)"},
    )
    with machine.open_engine(workspace=machine.work) as engine:
        run = engine.resume(engine.plan(flow, inputs={"rows": [1, "é"]}).id)
        run.result["rows"].clear()
        assert engine.get(run.id).result == {"rows": [1, "é"]}
        for bad in ({"rows": "[1]"}, {"rows": [float("nan")]}, {"rows": [object()]}, {}):
            with pytest.raises(melra.MelraError):
                engine.plan(flow, inputs=bad)
        assert len(engine.runs()) == 1


def test_schema_version_1_0_0_expands_nothing(machine):
    text = "${{ inputs.x }} $${{ ${{"
    machine.run(step("a", write("out", text)), schemaVersion="1.0.0")
    assert (machine.work / "out").read_text() == text
