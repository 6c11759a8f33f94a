"""Which element a change falls on, and when it is refused with no effect."""

import pytest

from tests.browser.rig import BRIEFLY, css

BUTTONS = """<button id=pay onclick="hit('pay')"><b>Pay</b></button>
<button onclick="hit('later')">Pay later</button>
<button hidden onclick="hit('hidden')">Pay</button>
<button title='a >>> b' onclick="hit('odd')">Say "hi" >> 'now' \\ (.*)</button>
<input type=checkbox aria-label=Gift onclick="hit('gift')">"""


def test_a_target_is_found_by_role_name_text_or_selector(user, site):
    user.go(site.page(BUTTONS))
    aims = [
        ({"role": "button", "name": "Pay"}, "pay"),
        ({"role": "checkbox"}, "gift"),
        ({"name": "Gift"}, "gift"),
        ({"name": "Pay later"}, "later"),
        ({"text": "Pay"}, "pay"),
        ({"selector": "button", "text": "Pay"}, "pay"),
        ({"role": "Button", "text": "Say \"hi\" >> 'now' \\ (.*)"}, "odd"),
        ({"role": "button", "name": "Say \"hi\" >> 'now' \\ (.*)"}, "odd"),
        (css("[title='a >>> b']"), "odd"),
    ]
    for target, _ in aims:
        user.do("click", target=target)
    assert site.hits == [name for _, name in aims]


def test_every_listed_selector_leads_to_its_element_across_frames_and_shadows(user, site):
    def button(name):
        return f"""<button id=same onclick="hit('{name}')">{name}</button>"""

    deep = site.page(button("deep"))
    foreign = site.page(f"{button('foreign')}<iframe src={deep} height=60></iframe>")
    shadow = f"<div><template shadowrootmode=open>{button('shadow')}</template></div>"
    frame = f"<iframe src={foreign.replace('127.0.0.1', 'public.test')} width=600></iframe>"
    page = user.go(site.page(button("top") + shadow + frame))
    assert sorted(page["text"].split()) == ["deep", "foreign", "shadow", "top"]

    elements = user.do("inspect")["elements"]
    for element in elements:
        user.click(element["selector"])
    user.do("click", target={"role": "button", "name": "deep"})
    assert site.hits == ["top", "shadow", "foreign", "deep", "deep"]


def test_an_ambiguous_target_is_refused_with_its_candidates(user, site):
    inner = site.page("<button id=b onclick=hit('b')>Delete</button>")
    user.go(site.page(f"<button id=a onclick=hit('a')>Delete</button><iframe src={inner}>"))
    failure = user.failure("click", target={"text": "Delete"})
    assert failure.fault.code == "browser_target_ambiguous"
    assert not any(said in failure.fault.message for said in ("Delete", "#a"))
    listed = [(each["selector"], each["name"]) for each in failure.partial["elements"]]
    assert listed == [(">>> #a", "Delete"), ("body > iframe >>> #b", "Delete")]
    assert (failure.partial["untrusted"], site.hits) == (True, [])


def test_no_other_fault_quotes_the_page(user, site):
    script = """history.pushState(0, "", "/hush");
        Element.prototype.checkVisibility = () => { throw new Error("hush") }"""
    url = site.page("<button>Go</button>")
    user.go(site.page(f"<script>{script}</script>Plain"))
    failures = [
        user.failure("click", target=css("button"), url=url),
        user.failure("wait", urlContains="elsewhere", timeoutMs=300),
    ]
    assert [each.partial["url"] for each in failures] == [f"{site.url}/hush"] * 2
    thrown = site.page(f"<script>{script}</script><div class=g-recaptcha>")
    failures.append(user.failure("navigate", url=thrown, **BRIEFLY))
    assert "hush" not in str([each.fault for each in failures])


@pytest.mark.parametrize("target", [{"role": "button", "text": "Pay"}, {"text": "Pay"}])
def test_a_change_needs_the_whole_text(user, site, target):
    user.go(site.page("<button onclick=hit('later')><b>Pay</b> later</button>"))
    assert user.refusal("click", target=target, **BRIEFLY).code == "browser_target_not_found"
    assert site.hits == []
    assert "Pay" in user.do("inspect", target=target)["text"]


def test_a_slotted_element_and_its_twin_in_the_shadow_have_a_selector_each(user, site):
    shadow = "<template shadowrootmode=open><button onclick=hit('inner')>a</button><slot></slot>"
    user.go(site.page(f"<div>{shadow}</template><button onclick=hit('slotted')>b</button></div>"))
    for element in user.do("inspect")["elements"]:
        user.click(element["selector"])
    assert site.hits == ["inner", "slotted"]


@pytest.mark.parametrize(
    ("html", "code"),
    [
        ("<button>Pay later</button>", "browser_target_not_found"),
        ("<button hidden>Pay</button>", "browser_target_hidden"),
        ("<button disabled>Pay</button>", "browser_target_disabled"),
        ("<button>Pay</button><div style='position:fixed;inset:0'>", "browser_target_obscured"),
    ],
)
def test_a_target_that_cannot_be_clicked_gets_no_input(user, site, html, code):
    user.go(site.page(f"<script>addEventListener('pointerdown', hit, true)</script>{html}"))
    patience = {"timeoutMs": 2500} if "obscured" in code else BRIEFLY
    assert user.refusal("click", target={"role": "button", "name": "Pay"}, **patience).code == code
    assert site.hits == []


@pytest.mark.parametrize("selector", ["button[", "a >>>", "nonsense=x", "p:nth-child(", "//["])
def test_a_selector_that_is_none_is_refused_at_once(user, site, selector):
    user.go(site.page("<p>"))
    assert user.refusal("click", target=css(selector)).code == "browser_selector_invalid"


def test_a_target_that_comes_late_is_waited_for(user, site):
    script = "setTimeout(() => late.disabled = late.hidden = false, 400)"
    html = f"<button id=late hidden disabled onclick=hit('late')>Go</button><script>{script}"
    user.go(site.page(html + "</script>"))
    user.click("#late")
    assert site.hits == ["late"]


def test_url_ties_an_action_to_a_page(user, site):
    url = site.page("<button onclick=hit('pay')>Pay</button>")
    user.go(f"{url}?secret=hush#part")
    fault = user.refusal("click", target=css("button"), url=f"{site.url}/checkout")
    assert (fault.code, site.hits) == ("browser_page_mismatch", [])
    assert "hush" not in fault.message
    user.click("button", url=f"{url}?other")
    assert site.hits == ["pay"]


def test_it_still_does_if_the_page_moves_on_while_the_target_is_awaited(user, site):
    later = site.page("<button onclick=hit('wrong')>Pay</button>")
    url = site.page(f"<script>setTimeout(() => location = '{later}', 600)</script>")
    user.go(url)
    assert user.refusal("click", target=css("button"), url=url).code == "browser_page_mismatch"
    assert site.hits == []


def test_a_captcha_is_reported_and_never_touched(user, site):
    box = site.page("<input type=checkbox autofocus onclick=hit('solved')>", path="/recaptcha/box")
    html = f"<iframe src={box} onload=this.focus()></iframe><button onclick=hit('other')>Go"
    assert user.go(site.page(html))["captcha"] is True
    assert user.refusal("click", target={"role": "checkbox"}).code == "browser_captcha"
    assert user.refusal("press", key="Space").code == "browser_captcha"
    user.click("button")
    assert site.hits == ["other"]
