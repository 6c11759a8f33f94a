"""Typing stays in its field, and succeeds only if something went in."""

import pytest

from tests.browser.rig import browser, css
from tests.effects.bench import parse

PAY = "<button id=next onclick=hit('paid')>Pay</button>"
ADVANCE = "oninput='if (value.length == maxLength) nextElementSibling?.focus()'"


def values(user):
    return [each["value"] for each in user.do("inspect")["elements"] if "value" in each]


@pytest.mark.parametrize(
    "html",
    [
        f"<input id=field maxlength=4 {ADVANCE}>{PAY}",
        f"<input id=field maxlength=4 {ADVANCE}><input oninput=hit('leaked')>",
        # The focus moves after the look that comes before the key.
        f"<input id=field onkeydown='if (value.length == 4) next.focus()'>{PAY}",
    ],
    ids=["button", "field", "late"],
)
def test_typing_stops_when_the_focus_leaves(user, site, html):
    user.go(site.page(html))
    result = user.do("type", target=css("#field"), value="4111 1111 1111")
    assert (result["success"], site.hits, values(user)[0]) == (False, [], "4111")
    assert "lost the focus after 4 of 14" in result["error"]


def test_a_code_goes_on_into_the_boxes_beside_it(user, site):
    user.go(site.page(f"<input maxlength=2 {ADVANCE}>" * 3 + PAY))
    result = user.do("type", target=css("input:first-of-type"), value="123456")
    assert (result["success"], result["verbatim"]) == (True, True)
    assert values(user) == ["12", "34", "56"]


def test_a_field_that_redraws_or_empties_itself_has_taken_its_text(user, site):
    redraw = "const copy = cloneNode(); replaceWith(copy); copy.focus(); copy.selectionStart = 9"
    tags = "if (value.endsWith(',')) value = ''"
    user.go(site.page(f'<input id=a oninput="{redraw}"><input id=b oninput="{tags}">'))
    assert user.do("type", target=css("#a"), value="abc")["verbatim"] is True
    assert user.do("type", target=css("#b"), value="tea,")["success"] is True


@pytest.mark.parametrize(
    ("html", "value"),
    [
        ("<input id=field type=number value=1>", "abc"),
        ("<input id=field type=checkbox onclick='return false'>", "true"),
        ("<select id=field onchange='selectedIndex = 0'><option>a<option>b</select>", "b"),
    ],
    ids=["number", "checkbox", "select"],
)
def test_a_field_that_takes_nothing_is_no_success(user, site, html, value):
    user.go(site.page(html))
    result = user.do("fill_form", fields=[{"target": css("#field"), "value": value}])
    assert (result["success"], result["verbatim"]) == (False, False)
    assert "fields[0].target" in result["error"]


@pytest.mark.parametrize(
    ("script", "filled"),
    [("rest.innerHTML += ''", ["a", "b"]), ("rest.innerHTML += rest.innerHTML", ["a", "", ""])],
    ids=["redrawn", "doubled"],
)
def test_each_field_is_found_again_in_its_turn(user, site, script, filled):
    user.go(site.page(f'<input name=a oninput="{script}"><p id=rest><input name=b>'))
    fields = [{"target": css(f"[name={name}]"), "value": name} for name in "ab"]
    assert user.do("fill_form", fields=fields)["success"] is ("b" in filled)
    assert values(user) == filled


def test_the_default_timeout_and_budget_grow_with_the_text():
    def typing(**fields):
        return parse(browser("type", target=css("input"), **fields))

    longest = typing(value="x" * 10_000)
    assert longest.max_duration_ms > longest.operation.timeout_ms == 330_000
    assert typing(value="x" * 50, delayMs=1000).operation.timeout_ms > 50_000
    assert typing(value="x" * 10_000, timeoutMs=5000).operation.timeout_ms == 5000
    assert typing(value="short").operation.timeout_ms == 30_000


def test_keys_beyond_the_letters_of_a_us_keyboard(user, site):
    user.go(site.page("<input onkeydown='log.append(event.key)'><p id=log>"))
    for key in ("NumpadEnter", "é"):
        result = user.do("press", target=css("input"), key=key)
    assert (result["text"], values(user)) == ("Enteré", ["é"])
