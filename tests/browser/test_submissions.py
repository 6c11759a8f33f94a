"""Which of a page's requests decide how a change ends."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.machine import until

POST = "const post = (url, more) => fetch(url, {method: 'POST', ...more})"


def click(user, site, handler, on_load="", **fields):
    user.go(site.page(f'<script>{POST}; {on_load}</script><button onclick="{handler}">Go</button>'))
    return user.click("button", **{"settleQuietMs": 100, **fields})


def ending(result):
    return "doubt" if result.get("inconclusive") else "success" if result["success"] else "partial"


@pytest.mark.parametrize(("status", "wanted"), [(200, "success"), (403, "partial"), (500, "doubt")])
def test_the_answer_to_a_script_decides(user, site, status, wanted):
    site.serve("/pay", status=status)
    assert ending(click(user, site, "post('/pay')")) == wanted


def test_so_does_the_answer_to_a_form_in_a_frame(user, site):
    site.serve("/pay", "Sorry", status=500)
    inner = site.page("<form method=post action=/pay><button>Pay</button></form>")
    user.go(site.page(f"<iframe src={inner.replace('127.0.0.1', 'public.test')}></iframe>"))
    assert ending(user.click("button", settleQuietMs=100)) == "doubt"


def test_an_answer_is_awaited_after_settling_has_given_up(user, site):
    site.serve("/hold", status=503)
    with ThreadPoolExecutor() as pool:
        clicking = pool.submit(click, user, site, "post('/hold')", settleTimeoutMs=100)
        until(lambda: site.posts)
        with pytest.raises(TimeoutError):
            clicking.result(0.4)
        site.release.set()
    assert "answered 503" in clicking.result()["error"]


def test_no_answer_in_time_is_doubt_and_keeps_the_session(user, site):
    result = click(user, site, "post('/hold')", timeoutMs=1500)
    assert (ending(result), len(site.posts)) == ("doubt", 1)
    assert user.do("inspect")["text"] == "Go"


def test_beacons_and_other_sites_do_not_count(rig, user, site):
    rig.set_policy(allowed_domains=("127.0.0.1", "public.test"))
    site.serve("/broken", status=500)
    others = ("public.test", "/broken"), ("public.test", "/hold"), ("blocked.test", "/")
    calls = [
        f"post('http://{host}:{site.port}{path}', {{mode: 'no-cors'}})" for host, path in others
    ]
    handler = "; ".join([*calls, "navigator.sendBeacon('/broken')", "post('/pay')"])
    assert ending(click(user, site, handler, settleTimeoutMs=400)) == "success"
    until(lambda: len(site.posts) == 4)


def test_nor_does_a_long_poll_that_is_renewed(user, site):
    def answer_the_first_poll():
        if site.hits and len(site.posts) == 2:
            site.release.set()
            site.release.clear()

    poll = "const poll = () => post('/hold').then(poll); poll()"
    timing = {"settleQuietMs": 400, "settleTimeoutMs": 600, "timeoutMs": 5000}
    result = click(user, site, "hit('pay')", poll, watch=answer_the_first_poll, **timing)
    assert (ending(result), len(site.posts)) == ("success", 3)


def test_nor_what_a_page_leaves_behind_or_the_next_one_sends(user, site):
    following = site.page("Next<script>fetch('/hold', {method: 'POST'})</script>")
    handler = f"post('/hold', {{keepalive: true}}); location = '{following}'"
    result = click(user, site, handler, settleTimeoutMs=400)
    assert (ending(result), result["text"]) == ("success", "Next")
