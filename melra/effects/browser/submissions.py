"""The requests by which a change takes effect, and whether each was answered.

Pages also send POSTs that have nothing to do with the change. Those that can be told apart are
not counted: beacons, calls to other sites, long polls, and whatever the next page sends.
"""

import asyncio
from dataclasses import dataclass
from urllib.parse import urlsplit

from playwright.async_api import BrowserContext, Error, Frame, Request, Response

from melra.effects.browser.faults import place
from melra.effects.browser.happenings import Happenings
from melra.effects.browser.recent import Recent
from melra.effects.browser.tab import Tab
from melra.effects.browser.tunnel import SAFE_METHODS
from melra.evidence.lookup import Result
from melra.evidence.statuses import was_refused

ABORTED = "net::ERR_ABORTED"

_BY_SCRIPT = ("fetch", "xhr")
_MAX_FOLLOWED = 1000


@dataclass
class _Submission:
    endpoint: tuple[str, str]
    status: int | None = None
    failure: str | None = None
    is_excused: bool = False  # from getting an answer

    @property
    def is_awaited(self) -> bool:
        return not (self.status or self.failure or self.is_excused)


class Submissions:
    def __init__(self, happenings: Happenings) -> None:
        self._happenings = happenings
        self._tab: Tab | None = None  # while a change's requests are being counted
        self._counted: dict[Request, _Submission] = {}
        self._open = Recent[Request, None](_MAX_FOLLOWED)
        self._polls: set[Request] = set()
        self._polls_due: list[tuple[str, str]] = []
        self._loading: set[Frame | None] = set()
        self._news = asyncio.Event()

    def watch(self, context: BrowserContext) -> None:
        context.on("request", self._on_request)
        context.on("response", self._on_response)
        context.on("requestfailed", self._on_failure)

    def begin(self, tab: Tab) -> None:
        self.end()
        self._tab, self._polls = tab, set(self._open)
        tab.page.on("framenavigated", self._on_arrival)

    def end(self) -> None:
        self._stop_counting()
        self._counted, self._polls, self._polls_due, self._loading = {}, set(), [], set()

    @property
    def are_awaited(self) -> bool:
        return any(each.is_awaited for each in self._counted.values())

    async def answered(self) -> None:
        while self.are_awaited:
            self._news.clear()
            await self._news.wait()

    def verdict(self) -> Result:
        """The worst that came of them. `inconclusive` if the server may have acted all the same."""
        last = {each.endpoint: each for each in self._counted.values()}
        verdicts = [
            self._judge(request, each, was_repeated=last[each.endpoint] is not each)
            for request, each in self._counted.items()
        ]
        return worst(*verdicts)

    def _judge(self, request: Request, sent: _Submission, *, was_repeated: bool) -> Result:
        what = f"a request that it sent to {place(request.url)}"
        if sent.status:
            if sent.status < 400 or (was_repeated and was_refused(sent.status)):
                return {}
            error = f"the server answered {sent.status} to {what}"
            return {"error": error, "inconclusive": not was_refused(sent.status)}
        # A search box gives up each request for the next.
        if sent.is_excused or (was_repeated and sent.failure == ABORTED):
            return {}
        if sent.failure and (known := self._happenings.verdict_on(request.url)):
            return known
        return {"error": f"there was no answer to {what}", "inconclusive": True}

    def _on_request(self, request: Request) -> None:
        is_load = request.is_navigation_request()
        if is_load and self._tab:
            self._loading.add(frame_of(request))
        if request.method in SAFE_METHODS and request.redirected_from not in self._counted:
            return
        if not is_load and request.resource_type not in _BY_SCRIPT:
            return
        self._open[request] = None
        if self._tab and _is_own(request, self._tab):
            endpoint = _endpoint(request)
            if is_poll := not is_load and endpoint in self._polls_due:
                self._polls_due.remove(endpoint)
                self._polls.add(request)
            self._counted[request] = _Submission(endpoint, is_excused=is_poll)

    def _on_response(self, response: Response) -> None:
        if sent := self._close(response.request):
            sent.status = response.status

    def _on_failure(self, request: Request) -> None:
        if sent := self._close(request):
            sent.failure = request.failure or "failed"

    def _close(self, request: Request) -> _Submission | None:
        self._open.pop(request, None)
        if request in self._polls:
            self._polls.remove(request)
            self._polls_due.append(_endpoint(request))
        self._news.set()
        return self._counted.get(request)

    def _on_arrival(self, frame: Frame) -> None:
        """A document that has given way to another will never hear the answers to its scripts."""
        if frame not in self._loading:  # only its URL has changed
            return
        self._loading.remove(frame)
        is_top = frame.parent_frame is None
        for request, sent in self._counted.items():
            is_left = request.resource_type in _BY_SCRIPT and (is_top or frame_of(request) is frame)
            sent.is_excused |= is_left and sent.failure in (None, ABORTED)
        if is_top:
            self._open.clear()
            self._stop_counting()
        self._news.set()

    def _stop_counting(self) -> None:
        if self._tab:
            self._tab.page.remove_listener("framenavigated", self._on_arrival)
        self._tab = None


def worst(*verdicts: Result) -> Result:
    """Doubt, or else the first error."""
    return max(filter(None, verdicts), key=lambda each: bool(each.get("inconclusive")), default={})


def frame_of(request: Request) -> Frame | None:
    """None for a service worker's, and for the one that opens a popup."""
    try:
        return request.frame
    except Error:
        return None


def _is_own(request: Request, tab: Tab) -> bool:
    frame = frame_of(request)
    if frame and frame.page is not tab.page:
        return False
    # Trackers post forms into blank frames.
    if request.is_navigation_request() and (frame is None or _site(frame.url)):
        return True
    return _site(request.url) in (_site(tab.url), frame and _site(frame.url))


def _endpoint(request: Request) -> tuple[str, str]:
    return request.method, request.url.partition("?")[0]


def _site(url: str) -> str:
    """Under a suffix such as co.uk this takes in too much, which errs towards doubt."""
    labels = (urlsplit(url).hostname or "").split(".")
    return ".".join(labels if labels[-1].isdecimal() else labels[-2:])
