"""Noticing that Chromium is about to send a request again, where TLS hides that from the tunnel.

DevTools reports a request's headers just before they are first written, and those of its answer,
unless Chromium discards the answer in order to try again. To do that it drops the connection. So a
request that has no answer, once its connection has had a reply and been dropped, is being resent.
"""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from playwright.async_api import Error, Frame

from melra.effects.browser.recent import Recent
from melra.effects.browser.tab import Tab
from melra.effects.browser.tunnel import SAFE_METHODS, Tunnel
from melra.effects.http.destination import Destination

_MAX_FOLLOWED = 1000
_KEEPING_NO_BODIES = {"maxTotalBufferSize": 1, "maxResourceBufferSize": 1, "maxPostDataSize": 1}
_SAME_MOMENT_SECONDS = 0.02
# In case nothing ever reports the end of the request.
_SUSPICION_SECONDS = 10


@dataclass
class _Unanswered:
    destination: Destination
    sent_at: float | None = None
    # It is in one of those that were written to at that moment. Each is mapped to whether it was
    # past its handshake, whose last words could be taken for a reply.
    tunnels: dict[Tunnel, bool] = field(default_factory=dict)

    def note(self, tunnel: Tunnel, now: float) -> None:
        self.sent_at = self.sent_at or now
        if now - self.sent_at <= _SAME_MOMENT_SECONDS:
            self.tunnels.setdefault(tunnel, tunnel.is_past_handshake)

    def is_being_resent(self, now: float) -> bool:
        return bool(self.tunnels) and all(
            was_ready and tunnel.dropped_at and now - tunnel.dropped_at < _SUSPICION_SECONDS
            for tunnel, was_ready in self.tunnels.items()
        )


class Resends:
    def __init__(self) -> None:
        self._watched: set[Frame] = set()
        self._methods = Recent[str, str](_MAX_FOLLOWED)
        self._unanswered = Recent[str, _Unanswered](_MAX_FOLLOWED)

    def may_be_in(self, tunnel: Tunnel, destination: Destination) -> bool:
        """Whether the bytes that it is about to pass on may be a resend. If not, they are noted."""
        now = time.monotonic()
        awaited = [each for each in self._unanswered.values() if each.destination == destination]
        if any(each.is_being_resent(now) for each in awaited):
            return True
        for each in awaited:
            each.note(tunnel, now)
        return False

    def forget(self) -> None:
        self._unanswered.clear()

    async def watch(self, tab: Tab) -> None:
        """A frame from another site has a process, and so a DevTools session, of its own."""

        async def attach(frame: Frame) -> None:
            if frame in self._watched:
                return
            with suppress(Error):  # it shares its parent's
                devtools = await tab.page.context.new_cdp_session(frame)
                devtools.on("Network.requestWillBeSent", self._on_request)
                devtools.on("Network.requestWillBeSentExtraInfo", self._on_sending)
                devtools.on("Network.responseReceivedExtraInfo", self._on_answer)
                for ending in ("responseReceived", "loadingFailed"):
                    devtools.on(f"Network.{ending}", self._on_answer)
                devtools.on("close", lambda _: self._watched.discard(frame))
                self._watched.add(frame)
                await devtools.send("Network.enable", _KEEPING_NO_BODIES)

        self._watched = {frame for frame in self._watched if not frame.is_detached()}
        await tab.in_frames(attach)

    def _on_request(self, event: dict[str, Any]) -> None:
        self._methods[event["requestId"]] = event["request"]["method"]

    def _on_sending(self, event: dict[str, Any]) -> None:
        request_id = event["requestId"]
        headers = {name.lower(): value for name, value in event["headers"].items()}
        method = headers.get(":method") or self._methods.get(request_id, "GET")
        # A busy page may not have named the method yet, but a body gives it away.
        if method not in SAFE_METHODS or "content-length" in headers:
            authority = headers.get(":authority") or headers.get("host", "")
            self._unanswered[request_id] = _Unanswered(Destination.of(f"https://{authority}"))

    def _on_answer(self, event: dict[str, Any]) -> None:
        self._unanswered.pop(event["requestId"], None)
