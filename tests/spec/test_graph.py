import pytest

from tests.spec.samples import DEFINITION, EQUALS, compiled
from tests.support.documents import definition, info, node, typed, undo


def step(name, *depends_on):
    return typed(name, "checkpoint", *depends_on)


def only_problem(*nodes):
    result, (problem,) = compiled(definition(*nodes))
    assert result is None
    return problem


def test_a_duplicate_id_names_both_places():
    problem = only_problem(step("a"), step("b"), step("a"))
    assert (problem.code, problem.path) == ("workflow_node_id_duplicate", "nodes[2].id")
    assert "nodes[0]" in problem.message


def test_a_missing_dependency_suggests_the_nearest_node():
    problem = only_problem(step("build"), step("ship", "biuld"))
    assert (problem.code, problem.path) == ("workflow_dependency_missing", "nodes[1].dependsOn[0]")
    assert "Did you mean 'build'?" in problem.message


def test_a_node_is_never_suggested_as_its_own_dependency():
    assert "Did you mean" not in only_problem(step("step-2", "step-1")).message


@pytest.mark.parametrize(
    ("nodes", "shown"),
    [
        ([step("a", "a")], "a -> a"),
        ([step("in", "a"), step("a", "b"), step("b", "c"), step("c", "a")], ": a -> b -> c -> a"),
        ([node("a", info()), typed("g", "approval", "a", forNodeId="a")], "a -> g -> a"),
    ],
)
def test_a_cycle_is_shown_link_by_link(nodes, shown):
    problem = only_problem(*nodes)
    assert problem.code == "workflow_dependency_cycle"
    assert shown in problem.message


def test_separate_cycles_are_each_reported():
    _, found = compiled(definition(step("a", "b"), step("b", "a"), step("c", "c")))
    assert [problem.code for problem in found] == ["workflow_dependency_cycle"] * 2


def test_a_very_long_cycle_is_found_and_shown_briefly():
    problem = only_problem(*(step(f"n{i}", f"n{(i + 1) % 20_000}") for i in range(20_000)))
    assert problem.code == "workflow_dependency_cycle"
    assert len(problem.message) < 300


def test_a_diamond_declared_in_any_order_is_no_cycle():
    nodes = [step("d", "b", "c", "b"), step("b", "a"), step("c", "a"), step("a")]
    result, _ = compiled(definition(*nodes))
    assert result.plans[0].depends_on == ("b", "c")


def test_references_imply_dependencies():
    needs = {plan.id: set(plan.depends_on) for plan in compiled(DEFINITION)[0].plans}
    assert (needs["if"], needs["change"]) == ({"look"}, {"look", "gate"})


@pytest.mark.parametrize(
    ("last", "key"),
    [
        (typed("x", "approval", forNodeId="save"), "forNodeId"),
        (typed("x", "approval", forNodeId="op"), "forNodeId"),
        (typed("x", "condition", sourceNodeId="save", predicate=EQUALS), "sourceNodeId"),
        (undo("undo-op"), "forNodeId"),
        (step("x", "undo-op"), "dependsOn[0]"),
    ],
)
def test_a_reference_to_the_wrong_kind_of_node_is_refused(last, key):
    gate = typed("gate", "approval", forNodeId="op")
    problem = only_problem(node("op", info()), step("save"), undo("op"), gate, last)
    assert (problem.code, problem.path) == ("workflow_reference_invalid", f"nodes[4].{key}")


def test_a_reference_to_no_node_is_a_missing_dependency():
    problem = only_problem(node("deploy", info()), undo("deplyo"))
    assert (problem.code, problem.path) == ("workflow_dependency_missing", "nodes[1].forNodeId")


def test_a_mistyped_type_is_not_blamed_on_the_nodes_that_refer_to_it():
    nodes = typed("a", "opration", request=info()), typed("g", "approval", forNodeId="a")
    assert only_problem(*nodes).path == "nodes[0].type"
