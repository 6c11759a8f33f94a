"""What is decided from the request alone."""

import pytest

from melra.errors import InvalidDocument
from tests.computer.desk import button, computer
from tests.effects.bench import parse
from tests.support.documents import definition, node, request


@pytest.mark.parametrize(
    ("action", "fields", "effect", "target"),
    [
        ("capabilities", {}, "read", "screen"),
        ("inspect", {}, "read", "screen"),
        ("screenshot", {}, "read", "screen"),
        ("click", {"target": button("Save")}, "mutate", "element:button:Save"),
        ("move", {"x": 0, "y": 1}, "mutate", "screen"),
        ("drag", {"target": {"name": "a"}, "toX": 1, "toY": 1}, "mutate", "element::a"),
        ("type", {"text": "secret"}, "mutate", "screen"),
        ("key", {"key": "ENTER"}, "mutate", "key:ENTER"),
        ("key", {"key": "ENTER", "x": 0, "y": 0}, "mutate", "screen"),
        ("click", {"key": "ENTER", "x": 0, "y": 0}, "mutate", "screen"),
        ("capabilities", {"target": button("a"), "x": 1}, "read", "screen"),
        ("scroll", {"deltaY": -1}, "mutate", "screen"),
    ],
)
def test_classification(bench, action, fields, effect, target):
    found = bench.classify(computer(action, **fields)).classification

    assert (found.capability, found.effect, found.target) == (f"computer.{action}", effect, target)
    assert not found.trips_breaker


@pytest.mark.parametrize(
    ("action", "fields", "message"),
    [
        ("click", {}, "operation.target: is required for `click`, unless there are `x` and `y`"),
        ("click", {"x": 0.5}, "operation.y: is required, since x and y go together"),
        ("click", {"x": 300, "y": 0}, 'operation.x: is off the screen; use 0 to 1, or set "coord'),
        ("click", {"x": -1, "y": 0}, "operation.x: "),
        ("click", {"x": 0, "y": 0, "target": button("a")}, "keep one or the other"),
        ("click", {"target": {}}, "operation.target.name: is required, unless"),
        ("click", {"x": 0, "y": 0, "waitMs": 5}, "operation.waitMs: needs a `target`"),
        ("drag", {"x": 0, "y": 0, "toX": 1}, "operation.toY: is required for `drag`"),
        ("click", {"x": 0, "y": 0, "toX": 1}, "toX: is not used by `click`; remove it"),
        ("key", {"key": "ENTR"}, "ENTER"),
        ("type", {}, "operation.text: is required for `type`"),
        ("type", {"text": "secret\x1b"}, "operation.text: character 7 is not text"),
        ("type", {"text": "secret\r"}, "operation.text: character 7 is not text"),
        ("type", {"text": "secret" * 2000}, "operation.text: "),
    ],
)
def test_a_bad_request_names_the_place_and_never_the_text(action, fields, message):
    with pytest.raises(InvalidDocument) as raised:
        parse(computer(action, **fields))

    assert message in raised.value.message
    assert "secret" not in raised.value.message


def test_the_default_timeout_and_budget_grow_with_the_text():
    longest = parse(request({"kind": "computer", "action": "type", "text": "x" * 10_000}))

    assert longest.max_duration_ms > longest.operation.timeout_ms == 310_000


def test_a_policy_can_let_one_button_through(machine):
    machine.policy(preapproved=[{"capability": "computer.click", "target": "element:button:Save"}])

    def outcome(name):
        path = machine.save(computer("click", target=button(name)))
        return machine.melra("policy", "test", "--request", path)["decision"]["outcome"]

    assert (outcome("Save"), outcome("Remove")) == ("allow", "confirm")


def test_a_definition_is_checked_where_there_is_no_screen(machine):
    found = "${{ nodes.look.result.elements[0].%s }}"
    click = computer("click", coordinateSpace="pixel", x=found % "x", y=found % "y")
    path = machine.save(definition(node("look", computer("inspect")), node("click", click)))

    assert machine.melra("workflow", "validate", path)["valid"]
