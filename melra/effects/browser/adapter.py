import os
import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from melra import extras
from melra.core.values import Classification, Effect, Evidence, Fault, Risk, Strength
from melra.effects.adapter import Adapter, Classified, NoResult, Notes
from melra.effects.attempt import Attempt, Tenant
from melra.effects.browser.model import BrowserOperation, fault_in_url
from melra.effects.browser.settings import BrowserSettings, read_settings
from melra.effects.http.credentials import Broker
from melra.errors import ConfigurationError
from melra.evidence.lookup import Result
from melra.evidence.predicates import Predicate
from melra.evidence.redaction import scrub
from melra.policy.model import Policy
from melra.urls import MAX_URL_CHARS, without_query
from melra.workspace import OutsideWorkspace, Workspace

if TYPE_CHECKING:
    from melra.effects.browser.thread import BrowserThread

_OPEN_PAGE = "page"


class BrowserAdapter(Adapter[BrowserOperation]):
    """Nothing is imported or started until an action needs it."""

    def __init__(self, broker: Callable[[], Broker], *, long_lived: bool) -> None:
        super().__init__(long_lived=long_lived)
        self._broker = broker
        self._thread: BrowserThread | None = None
        self._lock = threading.Lock()

    def classify(self, operation: BrowserOperation, workspace: Workspace) -> Classified:
        effect, risk = Effect.READ, Risk.LOW
        if operation.is_change:
            effect, risk = Effect.MUTATE, Risk.HIGH if operation.file_paths else Risk.MEDIUM
        classification = Classification(
            f"browser.{operation.action}",
            without_query(operation.url) if operation.url else _OPEN_PAGE,
            effect,
            risk,
            ("network",),
            # A missing button or a lost session says nothing about the health of a site.
            trips_breaker=operation.opens_page and operation.url is not None,
        )
        return Classified(classification, _escape(operation, workspace), is_own_evidence=True)

    def refusal(self, operation: BrowserOperation) -> Fault | None:
        try:
            _ = self._settings
        except ConfigurationError as error:
            return Fault.of(error)
        return None

    def perform(
        self, operation: BrowserOperation, workspace: Workspace, attempt: Attempt
    ) -> Result:
        with self._lock:
            thread = self._thread = self._thread or self._start_thread(workspace)
        return thread.perform(operation, workspace, attempt)

    def open_url(self, tenant: Tenant, principal: str, workspace: Path) -> str | None:
        """Where that session's page is now, if an operation's `url` could say so."""
        with self._lock:
            thread = self._thread
        url = thread.url_of(tenant, principal, workspace) if thread else None
        return url if url and len(url) <= MAX_URL_CHARS and not fault_in_url(url) else None

    def objection(self, operation: BrowserOperation, result: Result) -> NoResult | None:
        if not (operation.is_change and result.get("inconclusive")):
            return None
        fault = Fault("browser_load_failed", result["error"])
        return NoResult(fault, no_effect=False, partial=result)

    def own_evidence(
        self,
        operation: BrowserOperation,
        workspace: Workspace,
        notes: Notes,
        result: Result | None,
        declared: Sequence[Predicate],
    ) -> list[Evidence]:
        if result is None or declared:
            return []
        summary = scrub(result.get("error", f"the browser carried out `{operation.action}`"))
        return [Evidence("browser_action", result["success"], summary, Strength.EXECUTION)]

    def release(self, tenant: Tenant) -> None:
        with self._lock:
            thread = self._thread
        if thread:
            thread.release(tenant)

    def close(self) -> None:
        with self._lock:
            thread, self._thread = self._thread, None
        if thread:
            thread.close()

    @cached_property
    def _settings(self) -> BrowserSettings:
        """To refuse early. Which program runs is decided once the workspace is known."""
        extras.require("browser", "a browser operation")
        return read_settings(os.environ)

    def _start_thread(self, workspace: Workspace) -> "BrowserThread":
        try:
            settings = read_settings(os.environ, workspace.root)
        except ConfigurationError as error:
            raise NoResult(Fault.of(error), no_effect=True) from None
        from melra.effects.browser.thread import BrowserThread

        return BrowserThread(settings, self._policy)

    def _policy(self) -> Policy:
        return self._broker().policy


def _escape(operation: BrowserOperation, workspace: Workspace) -> str | None:
    try:
        for path in operation.file_paths or ():
            workspace.resolve(path)
    except OutsideWorkspace as outside:
        return outside.message
    return None
