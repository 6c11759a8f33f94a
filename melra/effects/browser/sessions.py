"""Whose session is whose, how many there may be, and when each ends."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from melra.effects.attempt import Tenant
from melra.effects.browser.faults import session_lost
from melra.effects.browser.job import Job
from melra.effects.browser.launching import Launcher
from melra.effects.browser.proxy import Network
from melra.effects.browser.session import Session
from melra.effects.browser.settings import BrowserSettings
from melra.errors import MelraError
from melra.policy.model import Policy


class _Key(NamedTuple):
    tenant: Tenant
    principal: str
    workspace: Path

    @classmethod
    def of(cls, tenant: Tenant, principal: str, workspace: Path) -> "_Key":
        """The nodes of a run share its page, whoever each acts as."""
        return cls(tenant, "" if tenant.run_id else principal, workspace)


@dataclass
class _Seat:
    session: Session
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    users: int = 0
    expiry: asyncio.TimerHandle | None = None


class Sessions:
    def __init__(
        self, settings: BrowserSettings, policy: Callable[[], Policy], network: Network
    ) -> None:
        self._settings = settings
        self._policy = policy
        self._network = network
        self._launcher = Launcher(settings)
        self._seats: dict[_Key, _Seat] = {}
        self._retirement: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def use(self, job: Job) -> AsyncIterator[Session]:
        """The actions of one session take turns. Only one that opens a page starts a session."""
        key = _Key.of(job.attempt.tenant, job.attempt.principal, job.workspace.root)
        while (seat := self._seats.get(key)) and seat.session.is_ending:
            await seat.session.close()
        if seat is None and not job.operation.opens_page:
            raise session_lost()
        seat = seat or self._add(key)
        seat.users += 1
        if seat.expiry:
            seat.expiry.cancel()
        try:
            async with seat.turn:
                await seat.session.ready()
                yield seat.session
        finally:
            seat.users -= 1
            if not seat.users:
                loop = asyncio.get_running_loop()
                seat.expiry = loop.call_later(self._settings.idle_seconds, seat.session.end)

    async def url_of(self, tenant: Tenant, principal: str, workspace: Path) -> str | None:
        seat = self._seats.get(_Key.of(tenant, principal, workspace))
        is_on_page = seat and seat.session.is_open and not seat.session.tab.is_blank
        return seat.session.tab.url if seat and is_on_page else None

    async def release(self, tenant: Tenant) -> None:
        theirs = [seat for key, seat in self._seats.items() if key.tenant == tenant]
        await asyncio.gather(*(seat.session.close() for seat in theirs))

    async def close(self) -> None:
        await asyncio.gather(*(seat.session.close() for seat in self._seats.values()))
        if self._retirement:
            self._retirement.cancel()
        await self._launcher.stop()

    def _add(self, key: _Key) -> _Seat:
        if len(self._seats) >= (limit := self._settings.max_sessions):
            remedy = "wait for a run to end, or `close` the tabs of one"
            raise MelraError("browser_session_limit", f"{limit} sessions are open; {remedy}")
        if self._retirement:
            self._retirement.cancel()
        session = Session(self._settings, self._launcher, self._policy, self._network)
        session.when_ended(lambda: self._remove(key))
        self._seats[key] = _Seat(session)
        return self._seats[key]

    def _remove(self, key: _Key) -> None:
        if expiry := self._seats.pop(key).expiry:
            expiry.cancel()
        if not self._seats:
            self._retirement = asyncio.create_task(self._retire_browser())

    async def _retire_browser(self) -> None:
        await asyncio.sleep(self._settings.idle_seconds)
        await asyncio.shield(self._launcher.stop())
