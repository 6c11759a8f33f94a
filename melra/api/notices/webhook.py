"""Posting notices to a URL, whose path and query are taken for secrets."""

from collections.abc import Awaitable, Collection
from html import escape
from itertools import islice
from shlex import quote

import httpx
from msgspec import json

from melra import urls
from melra.api.children import look_at_children
from melra.api.notices.call import NotTaken
from melra.api.notices.subscribers import Notice, statuses_named
from melra.api.views import SCHEMA_VERSION
from melra.api.views.runs import run_view
from melra.api.views.tasks import task_view
from melra.core.machines import node as nodes
from melra.core.machines.run import WAITING, RunStatus
from melra.core.occasions import needs_a_person
from melra.core.state import State
from melra.effects.python.declaration import invalid
from melra.engine.runtime import Runtime
from melra.evidence.redaction import scrub
from melra.shown import Json, present, timestamp
from melra.version import __version__

USUAL = (*WAITING, RunStatus.SUSPENDED, RunStatus.PARTIALLY_COMPLETE, RunStatus.FAILED)
_NODES_SHOWN, _DETAIL_CHARS = 20, 500
_HEADLINES = {
    RunStatus.RUNNING: "is running",
    RunStatus.AWAITING_APPROVAL: "needs approval",
    RunStatus.AWAITING_INPUT: "needs an answer",
    RunStatus.PAUSED: "is paused",
    RunStatus.SUSPENDED: "is suspended",
    RunStatus.RECOVERY_REQUIRED: "is parked, and needs a person",
    RunStatus.VERIFIED_COMPLETE: "is complete",
    RunStatus.PARTIALLY_COMPLETE: "is only partly complete",
    RunStatus.FAILED: "has failed",
    RunStatus.CANCELLED: "was cancelled",
}


class Webhook:
    timeout_seconds: float = 10  # for the whole of a post, since httpx's are for each read

    def __init__(self, url: str, statuses: Collection[str]) -> None:
        self._url, self._is_for_people = _checked(url), not statuses
        self.statuses = statuses_named(statuses or USUAL, "--notify-on")
        self.name = f"the webhook at {self._url.scheme}://{self._url.netloc.decode()}"
        try:
            self._tls = httpx.create_ssl_context() if self._url.scheme == "https" else False
        except OSError as error:
            raise invalid(f"no certificates can be read ({error}); mend SSL_CERT_FILE") from None

    def identity(self, runtime: Runtime) -> object:
        return str(self._url)

    def tell(self, runtime: Runtime, state: State, notice: Notice) -> Awaitable[None] | None:
        is_for_a_message = notice.status is RunStatus.AWAITING_INPUT and (
            notice.status not in needs_a_person(state)
        )
        if is_for_a_message and self._is_for_people:
            return None
        return self._post(notice.id, json.encode(_body(runtime, state, notice)))

    async def _post(self, notice_id: str, body: bytes) -> None:
        """With no client, which would log the URL, and heed the environment's proxy."""
        headers = {
            "Content-Type": "application/json",
            "Idempotency-Key": notice_id,
            "User-Agent": f"melra/{__version__}",
        }
        request = httpx.Request("POST", self._url, headers=headers, content=body)
        try:
            async with httpx.AsyncHTTPTransport(verify=self._tls) as transport:
                response = await transport.handle_async_request(request)
                await response.aclose()
        except httpx.ProtocolError:  # It quotes the answer, which may quote the URL.
            raise NotTaken("it gave no answer in HTTP") from None
        except httpx.HTTPError as error:
            raise NotTaken(f"{type(error).__name__}: {error}".removesuffix(": ")) from None
        if not response.is_success:
            is_redirect = httpx.codes.is_redirect(response.status_code)
            note = ", and redirects are not followed" if is_redirect else ""
            raise NotTaken(f"it answered {response.status_code}{note}")


def _checked(url: str) -> httpx.URL:
    """No refusal quotes it."""
    if urls.fault_in(url := url.strip()):
        raise invalid(
            "the URL to notify must be http:// or https://, a host, and any path and query, with "
            "no login. Check --notify and MELRA_NOTIFY"
        )
    return urls.parsed(url)


def _body(runtime: Runtime, state: State, notice: Notice) -> Json:
    """A run has only its nodes that wait or have failed."""
    if state.run:
        shown = (*nodes.WAITING, nodes.NodeStatus.FAILED)
        only = [*islice((n.id for n in state.nodes.values() if n.status in shown), _NODES_SHOWN)]
        children = look_at_children(runtime.journal, state)
        kind, view = "run", run_view(state, phrases=False, children=children, only=only)
    else:
        kind, view = "task", task_view(state, state.task(state.id), phrases=False)
    return present(
        schemaVersion=SCHEMA_VERSION,
        id=notice.id,
        status=notice.status.value,
        occurredAt=timestamp(round(1000 * notice.at.timestamp())),
        isOver=notice.is_over,
        text=_text(view, notice),
    ) | {kind: view}


def _text(view: Json, notice: Notice) -> str:
    if notice.run_id:
        subject = f"Run {view['id']} of {view['name']}"
        its = {n: v for n, v in view["nodes"].items() if v["status"] == notice.status}
        asked = sorted(its.items(), key=lambda each: each[1]["type"] == "receive")
        said = (f"{n}: {v.get('prompt') or v.get('error') or ''}" for n, v in asked)
        detail = view.get("error") or next(said, "").removesuffix(": ")
    else:
        subject, detail = f"Task {view['id']}", view.get("error") or view["request"]["goal"]
    inspect = "melra workflow inspect" if notice.run_id else "melra inspect"
    lines = (
        f"{subject} {_HEADLINES[notice.status]}",
        detail[:_DETAIL_CHARS],
        "That is over by now." if notice.is_over else f"{inspect} {quote(view['id'])}",
    )
    # A chat takes <...> for a link, or for a call to everybody.
    return escape(scrub("\n".join(filter(None, lines))), quote=False)
