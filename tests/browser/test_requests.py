"""What is decided before any browser starts."""

import sys

import pytest

from melra.effects.browser.keys import chord
from melra.effects.browser.settings import read_settings
from melra.errors import ConfigurationError, InvalidDocument
from tests.browser.rig import browser, css
from tests.effects.bench import parse

BUTTON = css("button")
LOCAL = "http://127.0.0.1:9222"


@pytest.mark.parametrize(
    ("action", "fields", "complaint"),
    [
        ("navigate", {}, "url: is required for `navigate`"),
        ("navigate", {"url": "file:///a"}, "url: must begin with http"),
        ("tab_new", {"url": "javascript:1"}, "url: must begin with http"),
        ("navigate", {"url": "http://localhost/a\\..\\b"}, "url: has a backslash"),
        ("click", {}, "target: is required"),
        ("click", {"target": {}}, "target.selector: is required, unless"),
        ("click", {"target": {"role": "a[b]"}}, "target.role: must be an ARIA role"),
        ("click", {"target": BUTTON, "tabIndex": 1}, "tabIndex: is not used by `click`"),
        ("type", {"target": BUTTON, "value": "ab", "delayMs": 50, "timeoutMs": 99}, "delayMs: "),
        ("select", {"target": BUTTON}, "either `value` or `values`"),
        ("press", {"key": "Entre"}, "key: is not a key"),
        ("scroll", {"direction": "into_view"}, "target: is required for `into_view`"),
        ("upload", {"target": BUTTON}, "filePaths: is required"),
        ("clik", {}, "click"),
    ],
)
def test_a_bad_operation_names_its_field(action, fields, complaint):
    with pytest.raises(InvalidDocument) as raised:
        parse(browser(action, **fields))
    assert complaint in raised.value.message


def test_a_field_that_cannot_mislead_is_dropped():
    assert parse(browser("reload", target=BUTTON, key="?!")) == parse(browser("reload"))
    assert parse(browser("close", direction="up")) == parse(browser("close"))


def test_no_program_is_taken_from_the_workspace_unless_its_path_is_named(tmp_path, monkeypatch):
    work, system = tmp_path.resolve() / "work", tmp_path.resolve() / "system"
    for folder in (work, system):
        folder.mkdir()
        (folder / "chromium").touch(0o700)
    monkeypatch.setenv("PATH", f"{work}:{system}")
    for environ in ({}, {"MELRA_BROWSER": "chromium"}):
        settings = read_settings(environ, work)
        assert (settings.executable, settings.path) == (f"{system}/chromium", str(system))
    named = f"{work}/chromium"
    assert read_settings({"MELRA_BROWSER": named}, work).executable == named


def test_keys_have_one_spelling():
    known = {"ENTER": "Enter", "+": "+", "ctrl+shift+A": "Control+Shift+A", "Alt++": "Alt++"}
    assert {written: chord(written) for written in known} == known
    assert [key for key in ("", "ab", "a+b", "Control+", "+a", "\n") if chord(key)] == []


def test_the_target_is_the_url_or_else_the_page(bench):
    def seen(action, **fields):
        found = bench.classify(browser(action, **fields)).classification
        return found.capability, found.target, found.effect, found.trips_breaker

    url, target = "http://LOCALHOST/a?b=c#d", "http://localhost/a"
    assert seen("navigate", url=url) == ("browser.navigate", target, "read", True)
    assert seen("click", url=url, target=BUTTON) == ("browser.click", target, "mutate", False)
    assert seen("close") == ("browser.close", "page", "mutate", False)
    assert seen("tab_new") == ("browser.tab_new", "page", "read", False)


def test_the_policy_decides_as_for_any_operation(machine):
    cart = "http://127.0.0.1/cart"
    rule = {"capability": "browser.click", "target": cart}
    machine.policy(allowedDomains=["127.0.0.1"], preapproved=[rule])
    machine.env["MELRA_BROWSER"] = sys.executable

    def reason(action, **fields):
        path = machine.save(browser(action, **fields))
        return machine.melra("policy", "test", "--request", path)["decision"]["reason"]

    assert reason("navigate", url="http://localhost/") == "browser_domain_not_allowed"
    assert reason("click", target=BUTTON, url=cart) == "preapproved"
    assert reason("click", target=BUTTON) == "explicit_approval_required"
    assert reason("upload", target=BUTTON, filePaths=["../home/a"]) == "path_outside_workspace"


@pytest.mark.parametrize(
    ("variables", "complaint"),
    [
        ({}, "apt-get install chromium"),
        ({"": "absent"}, "MELRA_BROWSER must name a browser's program"),
        ({"_PROFILE": __file__}, "MELRA_BROWSER_PROFILE must name a directory"),
        ({"_PROFILE": "p", "_CDP_ENDPOINT": LOCAL}, "cannot be used with"),
        ({"_CDP_ENDPOINT": "http://elsewhere.test:9222"}, "must be on this machine"),
        ({"_CDP_ENDPOINT": "http://[::1"}, "must be on this machine"),
        ({"_CDP_CONTEXT_INDEX": "0"}, "needs MELRA_BROWSER_CDP_ENDPOINT"),
        ({"_CDP_ENDPOINT": LOCAL, "_CDP_CONTEXT_INDEX": "-1"}, "must be a number"),
        ({"_HAR_PATH": "/absent/a.har"}, "in a writable directory"),
        ({"_HAR_REPLAY": "/absent/a.har"}, "must name a recording"),
    ],
)
def test_a_bad_setting_names_its_variable(monkeypatch, variables, complaint):
    monkeypatch.setattr("shutil.which", lambda *args, **options: None)
    environ = {f"MELRA_BROWSER{suffix}": value for suffix, value in variables.items()}
    with pytest.raises(ConfigurationError) as raised:
        read_settings(environ)
    assert complaint in raised.value.message


def test_what_is_missing_is_named_before_any_task_is_planned(machine, monkeypatch):
    path = machine.save(browser("tabs"))
    machine.env["MELRA_BROWSER"] = "absent"
    assert "browser_setting_invalid" in machine.error("run", "--request", path)
    monkeypatch.setattr("melra.extras.find_spec", lambda name: None)
    assert "pip install '.[browser]'" in machine.error("run", "--request", path)
    assert machine.melra("tasks")["tasks"] == []
