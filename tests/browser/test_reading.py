"""Going to pages, and what is said about them."""

import hashlib
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec import json

from tests.browser.rig import BRIEFLY, css
from tests.support.machine import until

TALL = "<body style='margin:0'><div style='height:5000px'></div><p id=end>The end</p>"
FORM = "<form method=post action=/paid><button>Pay</button></form>"


def test_a_page_is_described_and_marked_untrusted(user, site):
    url = site.page("<title>Tea</title><h1>Café 茶</h1><p hidden>unseen</p>") + "?a=1#top"
    result = user.go(url)
    assert result | {"url": url, "title": "Tea", "text": "Café 茶", "status": 200} == result
    assert result["success"] is result["untrusted"] is result["settled"] is True
    assert result["truncated"] is result["captcha"] is False


def test_text_is_cut_by_characters_and_can_always_be_stored(user, site):
    user.go(site.page("<body><script>document.body.append('😀😀\\ud800😀')</script>"))
    cut, whole = user.do("inspect", maxChars=2), user.do("inspect", maxChars=4)
    assert (cut["text"], cut["truncated"], whole["truncated"]) == ("😀😀", True, False)
    assert json.decode(json.encode(whole))["text"][-1] == "😀"


def test_an_error_status_is_not_a_success(user, site):
    result = user.go(site.page("Gone", status=404))
    assert (result["success"], result["status"], result["text"]) == (False, 404, "Gone")
    assert user.do("inspect")["success"]


def test_a_page_that_does_not_load_says_why_and_hides_its_query(user, site, other):
    other.close()
    fault = user.refusal("navigate", url=f"{other.url}/?token=hush")
    assert fault.code == "browser_unreachable"
    assert "refused" in fault.message
    assert "hush" not in fault.message
    assert user.refusal("click", target=css("button")).code == "browser_no_page"
    assert user.go(site.page("Fine"))["text"] == "Fine"


def test_inspect_lists_elements_with_their_state_but_no_password(user, site):
    html = """<label>Name <input id=n value=Ada></label>
        <input type=password value=hush aria-label=Secret>
        <label><input type=checkbox checked>Gift</label><button disabled>Buy</button>
        <label>Size <select><option value=s>Small<option>Large</select></label>
        <a href=/help>Help</a><button hidden>No</button>"""
    user.go(site.page(html))
    elements = user.do("inspect")["elements"]
    assert elements[0]["selector"] == "#n"
    assert [{k: v for k, v in each.items() if k != "selector"} for each in elements] == [
        {"role": "textbox", "name": "Name", "value": "Ada"},
        {"role": "textbox", "name": "Secret"},
        {"role": "checkbox", "name": "Gift", "checked": True},
        {"role": "button", "name": "Buy", "disabled": True},
        {"role": "combobox", "name": "Size", "value": "s", "options": ["Small", "Large"]},
        {"role": "link", "name": "Help", "href": "/help"},
    ]


def test_inspect_keeps_to_its_target_and_its_limit(user, site):
    user.go(site.page(f"<nav>{'<button>x</button>' * 201}</nav><main>Just <a href=/>this</a>"))
    part, whole = user.do("inspect", target={"role": "main"}), user.do("inspect")
    assert (part["text"], len(part["elements"])) == ("Just this", 1)
    assert (len(whole["elements"]), whole["elementsTruncated"]) == (200, True)
    assert (list(whole["inexact"]), "inexact" in part) == (["elements"], False)


def test_a_form_whose_fields_hide_its_properties_is_read(user, site):
    names = ("children", "id", "matches", "parentElement", "parentNode")
    user.go(site.page("<form>" + "".join(f"<input name={name}>" for name in names)))
    assert user.do("inspect")["elements"][1]["selector"] == "body > form > input:nth-of-type(2)"


def test_a_document_that_may_run_no_scripts_settles(user, site):
    url = site.page("Plain", headers={"Content-Security-Policy": "sandbox"})
    assert user.go(url, settleTimeoutMs=20_000)["settled"] is True


def test_a_page_that_tampers_with_its_reader_gets_a_named_error(user, site):
    script = "String.prototype.trim = () => [1]"
    fault = user.refusal("navigate", url=site.page(f"<p>x<script>{script}</script>"))
    assert fault.code == "browser_page_unreadable"


def test_history_is_walked_and_a_retry_goes_no_further(newcomer, site):
    for text in ("one", "two", "three"):
        newcomer.go(site.page(text))
    assert [newcomer.do("back", task_id="same")["text"] for _ in range(2)] == ["two", "two"]
    assert newcomer.do("back")["text"] == "one"
    assert newcomer.refusal("back").code == "browser_no_history"
    assert newcomer.do("forward")["text"] == "two"
    site.page("two again", path="/page1")
    assert newcomer.do("reload")["text"] == "two again"


def test_no_read_sends_a_form_again(user, site):
    paid = site.page("Paid", path="/paid", headers={"Cache-Control": "no-store"})
    user.go(site.page(FORM))
    user.click("button")
    assert user.refusal("reload").code == "browser_resubmission_refused"
    assert user.do("inspect")["text"] == "Paid"
    user.go(site.page("Elsewhere"))
    assert user.refusal("back").code == "browser_resubmission_refused"
    user.go(paid)
    assert len(site.posts) == 1


def test_nor_through_a_service_worker(user, site):
    worker = "onactivate = () => clients.claim(); onfetch = (e) => e.respondWith(fetch(e.request))"
    site.serve("/worker.js", worker, headers={"Content-Type": "text/javascript"})
    site.page("Paid", path="/paid")
    script = """navigator.serviceWorker.oncontrollerchange = () => document.body.append("ready");
        navigator.serviceWorker.register("/worker.js")"""
    user.go(site.page(f"{FORM}<script>{script}</script>"))
    user.do("wait", target={"text": "ready"})
    user.click("button")
    assert user.refusal("reload").code == "browser_resubmission_refused"
    assert len(site.posts) == 1


def test_scrolling_goes_each_way_and_a_retry_goes_no_further(user, site):
    user.go(site.page(TALL))

    def top(**fields):
        return user.do("scroll", **fields)["scroll"]["top"]

    assert [top(task_id="scroll"), top(task_id="scroll")] == [600, 600]
    assert top(direction="up", pixels=100) == 500
    assert top(direction="bottom") > 4000
    assert top(direction="top") == 0
    assert top(target=css("#end")) > 4000


def test_a_box_is_scrolled_inside(user, site):
    user.go(site.page("<div id=box style='height:100px;overflow:auto'><p style='height:900px'>"))
    result = user.do("scroll", target=css("#box"), direction="down", pixels=50)
    assert result["scroll"]["top"] == 50


def test_wait_ends_when_its_condition_holds(user, site):
    script = """fetch("/hold").then(() => {
        spinner.remove(); done.hidden = false; history.pushState(0, "", "/finished") })"""
    html = f"<p id=spinner>Wait</p><p id=done hidden>Order 17 placed</p><script>{script}</script>"
    assert user.go(site.page(html), settleTimeoutMs=50)["settled"] is False
    user.do("wait", target=css("#done"), state="attached")
    user.do("wait", target=css("#done"), state="hidden")
    assert user.refusal("wait", urlContains="finished", **BRIEFLY).code == "browser_wait_timeout"
    site.release.set()
    assert user.do("wait", target={"text": "placed"})["text"] == "Order 17 placed"
    user.do("wait", target=css("#spinner"), state="detached", urlContains="finished")


def test_settling_waits_for_a_request_and_for_what_is_drawn_after_it(user, site):
    script = """async function load() {
        await fetch("/hold");
        for (const word of ["a", "b", "c", "done"]) {
            await new Promise((go) => setTimeout(go, 30));
            out.textContent = word;
        }}"""
    user.go(site.page(f"<button onclick=load()></button><p id=out><script>{script}</script>"))
    with ThreadPoolExecutor() as pool:
        clicking = pool.submit(user.click, "button", settleQuietMs=400, settleTimeoutMs=30_000)
        until(lambda: site.has_seen("/hold"))
        site.release.set()
    assert (clicking.result()["text"], clicking.result()["settled"]) == ("done", True)


def test_a_page_that_never_rests_is_read_all_the_same(user, site):
    url = site.page("<p id=n>x<script>setInterval(() => n.title = Math.random())</script>")
    result = user.go(url, settleQuietMs=400, settleTimeoutMs=300)
    assert (result["success"], result["settled"], result["text"]) == (True, False, "x")


def test_screenshots_are_hashed_artifacts(user, site):
    user.go(site.page(TALL + "<div id=box style='width:40px;height:30px'></div>"))

    def size(**fields):
        result = user.do("screenshot", **fields)
        image = Path(result["path"]).read_bytes()
        assert (result["sha256"], result["size"]) == (hashlib.sha256(image).hexdigest(), len(image))
        assert Path(result["path"]).is_relative_to(user.workspace.home)
        return struct.unpack(">II", image[16:24])

    assert size() == (1280, 720)
    assert size(target=css("#box")) == (40, 30)
    assert size(fullPage=True)[1] > 5000


def test_tabs_are_opened_once_switched_and_closed(newcomer, site):
    first, second = (site.page(f"<title>{name}</title>{name}") for name in ("One", "Two"))
    newcomer.do("tab_new", url=first)
    for _ in range(2):
        opened = newcomer.do("tab_new", task_id="same", url=second)
    assert opened["tabs"] == [
        {"index": 0, "url": first, "title": "One", "active": False},
        {"index": 1, "url": second, "title": "Two", "active": True},
    ]
    assert newcomer.refusal("tab_switch", tabIndex=2).code == "browser_tab_not_found"
    assert newcomer.do("tab_switch", tabIndex=0)["text"] == "One"
    assert newcomer.refusal("close", tabIndex=1, url=first).code == "browser_page_mismatch"
    assert newcomer.do("close")["text"] == "Two"
    assert newcomer.do("close")["tabs"] == []
    assert newcomer.refusal("inspect").code == "browser_session_lost"


def test_wait_takes_a_text_and_scroll_no_distance(user, site):
    user.go(
        site.page("<p id=p>Busy<script>setTimeout(() => p.innerText = 'All done', 200)</script>")
    )
    assert user.do("wait", value="done")["text"] == "All done"
    assert user.do("wait", value="Busy", state="hidden")["success"]
    assert user.do("wait", value="All", target={"selector": "p"})["success"]
    assert user.refusal("wait", value="Busy", timeoutMs=200).code == "browser_wait_timeout"
    assert user.do("scroll", pixels=0)["scroll"]["top"] == 0


def test_a_result_names_all_that_was_cut(user, site):
    html = f"""<title>{"t" * 2001}</title><textarea>{"v" * 201}</textarea><textarea>a\n b</textarea>
        <select>{"<option>o" * 51}</select><script>for (let n = 0; n < 21; n++) alert(n)</script>"""
    assert set(user.go(site.page(html))["inexact"]) == {"title", "dialogs"}
    result = user.do("inspect", maxChars=1)
    assert set(result["inexact"]) == {"title", "text", "elements.0.value", "elements.2.options"}
    assert result["elements"][1]["value"] == "a\n b"
    assert json.decode(json.encode(result)) == result


def test_a_result_says_when_frames_or_pixels_were_left_out(user, site):
    assert "inexact" not in user.go(site.page("<body style='height: 20000px'>Tall"))
    assert "inexact" not in user.do("screenshot")
    assert "16,384 pixels" in user.do("screenshot", fullPage=True)["inexact"]["path"]
    assert "frame" in user.go(site.page("<iframe srcdoc=x></iframe>" * 31))["inexact"]["text"]
