"""The few pages that are shown to somebody who has no token."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from html import escape
from pathlib import Path

from starlette.responses import HTMLResponse, Response

CONSOLE = Path(__file__).parents[1] / "console"

_TOKEN_FIELD = """<label for="token">Server token</label>
<input id="token" name="token" type="password" autocomplete="off" required autofocus>
<p class="hint">{}</p>"""
_WHERE_THE_TOKEN_IS = (
    "<code>melra serve</code> printed it when it started, unless you set "
    "<code>MELRA_HTTP_TOKEN</code>."
)
_WRONG_TOKEN = '<p class="problem" role="alert">That is not this server\'s token.</p>'


def console(*, is_for_operator: bool) -> Response:
    """The role only tells the scripts what to offer. The server's routes decide what is allowed."""
    page = (CONSOLE / "index.html").read_text()
    role = "operator" if is_for_operator else "onlooker"
    return HTMLResponse(page.replace('data-role=""', f'data-role="{role}"'))


def sign_in(*, was_wrong: bool) -> Response:
    body = f"""<p>Give the console's link that the server printed, or the server's token.</p>
<form method="post">{_token_field(_WHERE_THE_TOKEN_IS, was_wrong=was_wrong)}
<div class="actions"><button class="primary">Open the console</button></div></form>"""
    return _page("Sign in", body, 401)


def consent(
    request_id: str, name: str, returns_to: str, workspace: str, *, was_wrong: bool
) -> Response:
    body = f"""<p>An app that calls itself <strong><bdi>{escape(name)}</bdi></strong> asks to use
MELRA. Allow it only if you have just asked it to connect.</p>
<dl><dt>Workspace</dt><dd>{escape(workspace)}</dd>
<dt>Returns to</dt><dd>{escape(returns_to)}</dd></dl>
<ul><li>It can read, and plan, approve and make changes, within your policy.</li>
<li>It sees only its own tasks and runs, and each receipt names it.</li>
<li><code>melra clients revoke</code> ends its access.</li></ul>
<form method="post" action="/consent">
<input type="hidden" name="request" value="{escape(request_id)}">
{_token_field(_WHERE_THE_TOKEN_IS + " The app never sees it.", was_wrong=was_wrong)}
<div class="actions"><button class="primary" name="decision" value="allow">Allow</button>
<button name="decision" value="deny" formnovalidate>Deny</button></div></form>"""
    return _page("Allow this app?", body, 403 if was_wrong else 200)


def consent_lapsed() -> Response:
    body = "<p>It has been answered, or has expired. Connect again from the app.</p>"
    return _page("This request is over", body, 400)


def _token_field(hint: str, *, was_wrong: bool) -> str:
    return (_WRONG_TOKEN if was_wrong else "") + _TOKEN_FIELD.format(hint)


def _page(title: str, body: str, status: int) -> Response:
    style = _style()
    digest = b64encode(sha256(style.encode()).digest()).decode()
    # It has no form-action, since browsers hold the redirect back to an app to that too.
    policy = (
        f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:; base-uri 'none'; "
        "frame-ancestors 'none'"
    )
    html = f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{title} · MELRA</title><link rel="icon" href="data:,"><style>{style}</style>
<main><p class="brand">MELRA</p><h1>{title}</h1>
{body}</main></html>"""
    return HTMLResponse(html, status, {"Content-Security-Policy": policy})


@cache
def _style() -> str:
    """Inline, since the console's files need a token."""
    return Path(__file__).with_name("pages.css").read_text()
