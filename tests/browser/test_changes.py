"""Clicking and typing, and what a page does in answer."""

import asyncio
from urllib.parse import parse_qs

import pytest

from melra.effects.browser import actions, aiming
from tests.browser.rig import BRIEFLY, css
from tests.support.machine import until

KEYS = """<input id=field value=old><p id=log></p><script>
field.onkeydown = (event) => log.append(event.isTrusted ? event.key + " " : "fake ")</script>"""
FORM = """<form method=post action=/sent>
<label>Name <input name=name value=old></label><textarea name=note></textarea>
<label><input type=checkbox name=gift> Gift</label><input type=checkbox name=spam checked>
<label><input type=radio name=ship value=air hidden>By air</label>
<input type=date name=day><input name=short maxlength=2>
<select name=size><option value=s>Small<option value=l>Large<option disabled>Huge</select>
<select name=extras multiple><option>a<option>b<option>c</select><button>Send</button></form>"""


def named(name):
    return css(f"[name={name}]")


def submit(user, site):
    user.click("button")
    (post,) = site.posts
    return parse_qs(post.body.decode())


def test_a_click_is_one_press_even_if_it_misses(user, site):
    """Playwright's own click would see the cover, and keep trying."""
    script = """addEventListener("mousedown", () => hit("press"), true);
        addEventListener("mouseup", () => cover.remove(), true);
        pay.onmousemove = () => window.cover && (cover.hidden = false)"""
    cover = "<div id=cover hidden style='position:fixed;inset:0'></div>"
    user.go(site.page(f"<button id=pay>Pay</button>{cover}<script>{script}</script>"))
    user.click("#pay")
    assert site.hits == ["press"]


def test_a_click_reports_the_page_that_it_leads_to(user, site):
    good, bad = site.page("Thanks"), site.page("Sorry", status=500)
    start = site.page(f"<a id=good href={good}>a</a> <a id=bad href={bad}>b</a>")
    user.go(start)
    arrived = user.click("#good")
    assert (arrived["success"], arrived["url"], arrived["text"]) == (True, good, "Thanks")
    user.go(start)
    failed = user.click("#bad")
    assert (failed["success"], failed["error"]) == (False, "the server answered 500")
    assert failed["inconclusive"] is True


def test_typing_is_real_keystrokes(user, site):
    user.go(site.page(KEYS))
    typed = user.do("type", target=css("#field"), value="Hi", delayMs=1)
    assert (typed["text"], typed["verbatim"]) == ("Delete H i", True)
    user.do("type", target=css("#field"), value="!", clearFirst=False)
    assert user.do("inspect")["elements"][0]["value"] == "Hi!"


def test_a_form_is_filled_with_text_that_stays_text(user, site):
    user.go(site.page(FORM))
    name, note = "Zoë \"'); alert(1) 茶😀", "one\n\ttwo"
    values = {"note": note, "gift": "true", "spam": "false", "day": "2030-01-31"}
    fields = [{"target": named(key), "value": value} for key, value in values.items()]
    fields += [{"target": {"name": "Name"}, "value": name}]
    fields += [{"target": {"text": "By air"}, "value": "true"}]
    fields += [{"target": named("size"), "value": "Large"}]
    assert user.do("fill_form", fields=fields)["verbatim"] is True
    user.do("select", target=named("extras"), values=["a", "c"])
    assert submit(user, site) == {
        "name": [name],
        "note": ["one\r\n\ttwo"],
        "gift": ["on"],
        "ship": ["air"],
        "day": ["2030-01-31"],
        "size": ["l"],
        "extras": ["a", "c"],
    }


def test_a_field_that_alters_what_was_typed_is_reported(user, site):
    user.go(site.page(FORM))
    assert user.do("type", target=named("short"), value="abc")["verbatim"] is False


@pytest.mark.parametrize(
    ("target", "value", "code"),
    [
        (named("short"), "hush\n", "browser_target_unsuitable"),
        (css("button"), "hush", "browser_target_unsuitable"),
        (named("gift"), "hush", "browser_target_unsuitable"),
        (named("day"), "hush", "browser_target_unsuitable"),
        (named("size"), "Huge", "browser_option_not_found"),
    ],
)
def test_one_bad_field_leaves_the_whole_form_untouched(user, site, target, value, code):
    user.go(site.page(FORM))
    fields = [{"target": named("name"), "value": "new"}, {"target": target, "value": value}]
    fault = user.refusal("fill_form", fields=fields, timeoutMs=1500)
    assert fault.code == code
    assert "fields[1].target" in fault.message
    assert value.strip() not in fault.message
    assert submit(user, site)["name"] == ["old"]


def test_a_field_behind_a_modal_dialog_is_not_typed_into(user, site):
    user.go(
        site.page(
            "<input><dialog id=d><textarea></textarea></dialog><script>d.showModal()</script>"
        )
    )
    fault = user.refusal("type", target=css("input"), value="x", **BRIEFLY)
    assert fault.code == "browser_target_obscured"
    assert user.do("type", target=css("textarea"), value="x")["verbatim"]


def test_keys_are_pressed_on_a_target_or_where_the_focus_is(user, site):
    user.go(site.page(KEYS + FORM))
    user.do("press", target=css("#field"), key="ESCAPE")
    assert "Escape Control +" in user.do("press", key="ctrl++")["text"]
    assert user.refusal("press", target=css("#log"), key="a").code == "browser_target_unsuitable"
    assert user.do("press", target=named("name"), key="Enter")["url"] == f"{site.url}/sent"
    assert len(site.posts) == 1


def test_only_a_change_may_confirm_a_dialog(user, site):
    ask = "hit(confirm('Sure?'))"
    loaded = user.go(
        site.page(f'<button onclick="{ask}"></button><script>alert(1); {ask}</script>')
    )
    assert loaded["dialogs"] == [
        {"type": "alert", "message": "1", "accepted": True},
        {"type": "confirm", "message": "Sure?", "accepted": False},
    ]
    assert [each["accepted"] for each in user.click("button")["dialogs"]] == [True]
    user.click("button", acceptDialogs=False)
    assert site.hits == ["false", "true", "false"]


def before_each(monkeypatch, module, name, prepare):
    """Runs `prepare`, off the browser's thread, whenever an action comes to that function."""
    real = getattr(module, name)

    async def prepared(*args, **options):
        await asyncio.to_thread(prepare)
        return await real(*args, **options)

    monkeypatch.setattr(module, name, prepared)


def test_a_popup_is_closed_or_kept_as_the_policy_says(rig, newcomer, site, other, monkeypatch):
    leave = f"fetch('{other.url}/hold'); fetch('/hold').then(() => window.close())"
    popup = site.page(f'<button onclick="{leave}">Popup</button>')
    newcomer.go(site.page(f"<button onclick=\"window.open('{popup}')\">Opener</button>"))
    patiently = {"settleQuietMs": 300, "settleTimeoutMs": 20_000}
    closed = newcomer.click("button", **patiently)
    assert (closed["popups"], "tabs" in closed) == ([{"url": popup, "blocked": True}], False)

    rig.set_policy(popups="allow")
    kept = newcomer.click("button", **patiently)
    assert kept["popups"] == [{"url": popup, "blocked": False, "tabIndex": 1}]
    assert kept["text"] == "Opener"
    assert newcomer.do("tab_switch", tabIndex=1)["text"] == "Popup"

    def let_it_close():
        until(lambda: other.has_seen("/hold"))
        site.release.set()

    # It closes with a request open, and after the click is acknowledged: sooner would be doubt.
    before_each(monkeypatch, actions, "settle", let_it_close)
    back = newcomer.click("button", **patiently)
    assert (back["text"], closed["settled"], back["settled"]) == ("Opener", True, True)


def test_a_click_for_a_tab_that_closes_never_falls_on_another(rig, newcomer, site, monkeypatch):
    rig.set_policy(popups="allow")
    popup = site.page("<script>fetch('/hold').then(() => window.close())</script>")
    opener = f"<a href={popup} target=_blank rel=opener>Open</a><button onclick=hit('ok')>OK"
    newcomer.go(site.page(opener))
    newcomer.click("a")
    until(lambda: len(newcomer.do("tabs")["tabs"]) == 2)
    newcomer.do("tab_switch", tabIndex=1)
    # The popup closes only once the click has begun to seek its target there.
    before_each(monkeypatch, aiming, "find", site.release.set)
    fault = newcomer.refusal("click", target=css("button"))
    assert (fault.code, site.hits) == ("browser_no_page", [])
