"""Uploads and downloads."""

import hashlib
import itertools
from pathlib import Path

import pytest

from tests.browser.rig import css

UPLOADER = """<form method=post enctype=multipart/form-data action=/sent>
<input id=many type=file name=f multiple hidden><input id=one type=file>
<button id=choose type=button onclick=many.click()>Choose</button><button id=send>Send</button>"""
LINK = "<a href=/file>Get</a>"


def attachment(name):
    return {"Content-Disposition": f'attachment; filename="{name}"', "Content-Type": "text/csv"}


@pytest.fixture
def work(user):
    root = user.workspace.root
    for name, text in {"a.txt": "alpha", "b.txt": "bravo", "large": "x" * 1_000_001}.items():
        (root / name).write_text(text)
    return root


@pytest.mark.parametrize("selector", ["#many", "#choose"])
def test_files_go_to_an_input_or_through_its_chooser(user, site, work, selector):
    user.go(site.page(UPLOADER))
    result = user.do("upload", target=css(selector), filePaths=["a.txt", "b.txt"])
    assert result["uploaded"] == [{"name": "a.txt", "size": 5}, {"name": "b.txt", "size": 5}]
    user.click("#send")
    (post,) = site.posts
    assert b'filename="a.txt"\r\nContent-Type: text/plain\r\n\r\nalpha' in post.body
    assert b"bravo" in post.body


def test_what_cannot_be_uploaded_is_refused_with_no_effect(user, site, work, tmp_path):
    (tmp_path / "secret").write_text("secret")
    (work / "link").symlink_to(tmp_path / "secret")
    user.go(site.page(UPLOADER))

    def code(*paths):
        return user.refusal("upload", target=css("#one"), filePaths=list(paths)).code

    assert code("link") == "path_outside_workspace"
    assert code("missing") == code(".") == "browser_upload_unreadable"
    assert code("large") == "file_too_large"
    assert code("a.txt", "b.txt") == "browser_target_unsuitable"


def test_a_download_is_a_hashed_artifact_whatever_it_calls_itself(user, site):
    site.serve("/file", "a,b\n", headers=attachment("../../my report.csv"))
    user.go(site.page(LINK))
    result = user.do("download", target={"text": "Get"}, task_id="fetch")
    path = Path(result["path"])
    assert path.parent == user.workspace.home / "artifacts" / "fetch"
    assert (result["success"], path.read_text()) == (True, "a,b\n")
    assert result["sha256"] == hashlib.sha256(b"a,b\n").hexdigest()
    assert [each.path for each in site.received].count("/file") == 1


@pytest.mark.parametrize(
    "body", [b"x" * 1_000_001, itertools.repeat(b"x" * 65_536)], ids=["whole", "endless"]
)
def test_a_download_over_the_limit_is_stopped_and_not_kept(user, site, body):
    site.serve("/file", body, headers=attachment("large.csv"))
    user.go(site.page(LINK))
    result = user.do("download", target=css("a"), task_id="large")
    assert (result["success"], "path" in result) == (False, False)
    assert "maxFileBytes" in result["error"]
    assert not (user.workspace.home / "artifacts" / "large").exists()


def test_a_download_that_was_not_asked_for_is_discarded(user, site):
    url = site.serve("/file", "a,b\n", headers=attachment("stray.csv"))
    user.go(site.page(LINK))
    assert user.click("a", settleQuietMs=300)["discardedDownloads"] == ["stray.csv"]
    assert "use `download`" in user.refusal("navigate", url=url).message


@pytest.mark.parametrize("body", ["", "Not here"])
def test_a_download_that_is_refused_says_so_and_keeps_the_session(user, site, body):
    site.serve("/file", body, status=404)
    user.go(site.page(LINK))
    result = user.do("download", target=css("a"), timeoutMs=10**6)
    assert (result["success"], result.get("inconclusive", False)) == (False, False)
    assert "answered 404" in result["error"]
    assert user.go(site.page("Next"))["newSession"] is False


def test_so_does_a_click_that_opens_no_chooser(user, site, work):
    user.go(site.page("<button>Idle</button>"))
    result = user.do("upload", target=css("button"), filePaths=["a.txt"], timeoutMs=1000)
    assert (result["success"], result["text"]) == (False, "Idle")
