"""Whose session it is, when it ends, and what an interrupted action leaves behind."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from melra.effects.adapter import NoResult
from melra.effects.attempt import CANCELLED, Tenant
from tests.browser.rig import BRIEFLY, css
from tests.support.machine import until

COOKIES = "<body><script>document.body.append(document.cookie || 'none')</script>"
LOST = "browser_session_lost"


def test_runs_clients_and_workspaces_share_nothing(rig, site, tmp_path):
    login = site.page("In", headers={"Set-Cookie": "who=ada"})
    cookies = site.page(COOKIES)
    ada = rig.visitor(Tenant(client="ada"))
    strangers = [
        rig.visitor(Tenant(client="bob")),
        rig.visitor(Tenant("a-run", client="ada")),
        rig.visitor(ada.tenant, replace(rig.workspace, root=tmp_path)),
    ]
    assert ada.go(login)["newSession"] is True
    assert [each.refusal("inspect").code for each in strangers] == [LOST] * 3
    assert strangers[0].go(cookies)["text"] == "none"
    strangers[0].leave()
    again = ada.go(cookies)
    assert (again["text"], again["newSession"]) == ("who=ada", False)

    ada.leave()
    assert ada.refusal("click", target=css("button")).code == LOST
    afresh = ada.go(cookies)
    assert (afresh["text"], afresh["newSession"]) == ("none", True)
    ada.leave()


def test_lone_tasks_are_kept_apart_by_principal_and_a_runs_nodes_are_not(rig, user, site):
    lone = rig.visitor(Tenant())
    for visitor in (lone, user):
        visitor.principal = "agent:ada"
        visitor.go(site.page("Hers"))
        visitor.principal = "agent:bob"
    assert lone.refusal("inspect").code == LOST
    assert lone.do("tabs") == {"success": True, "untrusted": True, "tabs": []}
    assert user.do("inspect")["text"] == "Hers"
    lone.leave()


def test_a_slow_page_holds_up_no_other_session_and_can_be_cancelled(user, newcomer, site):
    with ThreadPoolExecutor() as pool:
        stalled = pool.submit(newcomer.refusal, "navigate", url=f"{site.url}/hold", timeoutMs=10**6)
        until(lambda: site.has_seen("/hold"))
        assert user.go(site.page("Quick"))["text"] == "Quick"
        assert not stalled.done()
        newcomer.attempt.stop_when(lambda: CANCELLED)
    assert stalled.result() == CANCELLED
    # No result has said so yet.
    assert newcomer.go(site.page("Next"))["newSession"] is True


def test_a_page_that_spins_fails_in_time_and_its_tab_goes_on(user, site):
    user.go(site.page("Before"))
    spinning = site.page("<script>for (;;);</script>")
    assert user.refusal("navigate", url=spinning, **BRIEFLY).code == "browser_timeout"
    assert user.go(site.page("After"))["text"] == "After"


def test_a_silent_frame_does_not_hide_its_page(user, site):
    lazy = "<iframe loading=lazy src=/far style='margin-top:20000px'></iframe>"
    url = site.page(f"<button onclick=hit('go')>Go</button><iframe src=/hold></iframe>{lazy}")
    assert user.go(url, settleTimeoutMs=100)["text"] == "Go"
    user.click("button")
    assert site.hits == ["go"]


def test_a_click_that_is_not_answered_is_doubt_and_ends_its_session(user, site):
    user.go(site.page("<form method=post action=/hold><button>Pay</button></form>"))
    assert user.doubt("click", target=css("button"), timeoutMs=1500).code == "browser_timeout"
    assert user.refusal("click", target=css("button")).code == LOST
    assert len(site.posts) == 1


def test_a_cancelled_click_cannot_land_once_its_attempt_is_over(user, site):
    stall = (
        "const wait = new XMLHttpRequest(); wait.open('GET', '/hold', false); try { wait.send() }"
    )
    user.go(site.page(f"<button onclick=\"{stall} finally {{ hit('late') }}\">Pay</button>"))
    with ThreadPoolExecutor() as pool:
        clicking = pool.submit(user.doubt, "click", target=css("button"))
        until(lambda: site.has_seen("/hold"))
        user.attempt.stop_when(lambda: CANCELLED)
    assert clicking.result() == CANCELLED
    site.release.set()
    assert user.go(site.page("Next"))["newSession"] is True
    assert site.hits == []


def test_a_click_that_is_cancelled_while_it_seeks_its_target_has_no_effect(user, site):
    user.go(site.page("Nothing to click"))
    reasons = iter([None] * 10)
    fault = user.refusal("click", target=css("button"), watch=lambda: next(reasons, CANCELLED))
    assert fault == CANCELLED
    assert user.do("inspect")["text"] == "Nothing to click"


def test_sessions_and_tabs_are_limited_and_an_idle_session_gives_way(rig_with, site):
    rig, url = rig_with(max_sessions=1, max_tabs=1, idle_seconds=1), site.page("Here")
    first, second = rig.visitor(), rig.visitor()
    first.go(url)
    assert first.refusal("tab_new").code == "browser_tab_limit"
    assert second.refusal("navigate", url=url).code == "browser_session_limit"

    def gets_in():
        try:
            return second.go(url)
        except NoResult:
            return None

    assert until(gets_in)["text"] == "Here"
    assert first.refusal("inspect").code == LOST
