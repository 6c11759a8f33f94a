"""The real Chromium and its thread, on a network whose every connection ends at loopback."""

from dataclasses import replace
from uuid import uuid4

import httpcore
import pytest

from melra.effects.adapter import NoResult
from melra.effects.attempt import Attempt, Tenant, Traces
from melra.effects.browser.settings import BrowserSettings
from melra.effects.browser.thread import BrowserThread
from melra.effects.http.connecting import CheckedNetwork
from melra.policy.model import Policy
from melra.workspace import Workspace
from tests.effects.bench import fields_checked, parse
from tests.support.browser import chromium_path
from tests.support.documents import request

PUBLIC, PRIVATE = "93.184.216.34", "10.0.0.7"
# For a failure that is reached only by running out of time.
BRIEFLY = {"timeoutMs": 700}


def browser(action, *evidence, **fields):
    return request({"kind": "browser", "action": action, **fields}, *evidence)


def css(selector):
    return {"selector": selector}


class Loopback(httpcore.SyncBackend):
    """Resolves by a table, and connects to this machine whatever the address."""

    def __init__(self):
        self.names = {"public.test": [PUBLIC], "inner.test": [PRIVATE]}
        self.resolved, self.dialled = [], []

    def resolve(self, host, port):
        self.resolved.append(host)
        return self.names.get(host, ["127.0.0.1"])

    def connect_tcp(self, host, port, timeout=None):
        self.dialled.append(host)
        return super().connect_tcp("127.0.0.1", port, timeout)


class Rig:
    def __init__(self, root, **settings):
        work, home = root.resolve() / "work", root.resolve() / "home"
        for directory in (work, home):
            directory.mkdir(exist_ok=True)
        self.workspace = Workspace(work, home, max_file_bytes=1_000_000)
        self.traces = Traces(home, "stream")
        self.reset()
        self.thread = BrowserThread(
            BrowserSettings(**{"executable": chromium_path(), **settings}),
            lambda: self.policy,
            lambda policy: CheckedNetwork(policy, self.network.resolve, self.network),
        )

    def reset(self):
        self.policy, self.network = Policy(), Loopback()

    def set_policy(self, **fields):
        self.policy = replace(self.policy, **fields)

    def visitor(self, tenant=None, workspace=None):
        return Visitor(self, tenant or Tenant(str(uuid4())), workspace or self.workspace)


class Visitor:
    """One tenant. `attempt` is its latest, and `had_begun` what that one's trace came to."""

    def __init__(self, rig, tenant, workspace):
        self.rig, self.tenant, self.workspace = rig, tenant, workspace
        self.attempt = self.had_begun = None
        self.principal = ""

    def do(self, action, task_id=None, watch=lambda: None, **fields):
        """`watch` is asked, again and again, for a reason to stop."""
        operation = parse(browser(action, **{"settleQuietMs": 20, **fields})).operation
        task_id = task_id or str(uuid4())
        attempt = self.rig.traces.open(task_id) if operation.is_change else Attempt(task_id)
        attempt.tenant, self.attempt = self.tenant, attempt
        attempt.principal = self.principal
        attempt.stop_when(watch)
        try:
            with fields_checked(operation) as check:
                return check(self.rig.thread.perform(operation, self.workspace, attempt))
        finally:
            self.had_begun = operation.is_change and not attempt.provably_unbegun
            attempt.discard()

    def go(self, url, **fields):
        return self.do("navigate", url=url, **fields)

    def click(self, selector, **fields):
        return self.do("click", target=css(selector), **fields)

    def refusal(self, action, **fields):
        return self.failure(action, **fields).fault

    def failure(self, action, **fields):
        """Of an action that provably had no effect."""
        with pytest.raises(NoResult) as raised:
            self.do(action, **fields)
        assert raised.value.no_effect, raised.value
        assert not self.had_begun
        return raised.value

    def doubt(self, action, **fields):
        with pytest.raises(NoResult) as raised:
            self.do(action, **fields)
        assert not raised.value.no_effect, raised.value
        assert self.had_begun
        return raised.value.fault

    def leave(self):
        self.rig.thread.release(self.tenant)
