"""A definition's `needs` on this machine: which the policy lacks, and which it rules out."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Lock

from msgspec import json

from melra.core.state import State
from melra.core.values import Mode
from melra.effects.sandbox.bounds import PACKAGE, Bounds
from melra.effects.sandbox.logins import logins
from melra.engine.policies import Policies
from melra.engine.settings import real_path
from melra.errors import Problem, Refused
from melra.policy import needs as rules
from melra.policy.decision import is_never_allowed
from melra.policy.model import Policy
from melra.policy.needs import Needs
from melra.workspace import Workspace

REFUSED = "needs_refused"
_NOT_IN_ENFORCED = "is beyond the policy, which nothing widens in enforced mode; add it there"
NOT_FOR_CLIENTS = "is beyond the policy, which a server's client cannot widen; ask its operator"
NOT_FROM_A_FILE = "is beyond the policy, which only a definition in a file can widen"


class NotAllowed(Refused):
    """The policy would let them be granted, but nobody has said so."""

    def __init__(self, subject: str, needs: Needs, how: str = "--allow-needs") -> None:
        super().__init__(
            "needs_not_allowed",
            f"{subject} needs more than the policy gives: to {'; to '.join(needs.in_words())}. "
            f"Allow that for this run with {how}, or add it to the policy file",
        )


# Is given who needs what, and raises unless an operator allows it.
Leave = Callable[[str, Needs], None]


def withhold_leave(subject: str, needs: Needs) -> None:
    raise NotAllowed(subject, needs)


def leave_from_python(allow_needs: bool, subject: str, needs: Needs) -> None:
    if allow_needs is not True:
        raise NotAllowed(subject, needs, "allow_needs=True")


class Weighing:
    """Sorts needs into those that are met, those that may be granted, and those that may not."""

    def __init__(
        self, policies: Policies, policy: Policy, root: str, ban: str | None = None
    ) -> None:
        """`ban` says why nothing at all may be granted."""
        self._policy, self._mode = policy, policies.mode
        self._workspace = policies.workspace(root, policy)
        self._ban = ban or (_NOT_IN_ENFORCED if self._mode is Mode.ENFORCED else None)
        self.problems: list[Problem] = []

    def unmet(self, needs: Needs, *, must_exist: bool = False) -> Needs | None:
        """What may be granted, with real paths. Whatever may not is left in `problems`."""
        if self._mode is Mode.UNSAFE_LOCAL:
            return None
        policy = self._policy
        lacking = (
            (f"commands[{index}]", name)
            for index, name in enumerate(needs.commands)
            if name not in policy.allowed_commands or is_never_allowed(name)
        )
        unmet = Needs(
            commands=self._sift(lacking, partial(rules.refusal_of_command, policy)),
            read=self._paths("read", needs.read, must_exist=False),
            write=self._paths("write", needs.write, must_exist=must_exist),
            network=self._network(needs),
        )
        return None if unmet.is_empty else unmet

    def _network(self, needs: Needs) -> bool | tuple[str, ...]:
        policy = self._policy
        offline = [
            each for each in needs.online(policy) if each not in policy.sandbox_allows.network
        ]
        if "network" in policy.denied_traits:
            offline = [*needs.online(policy)]
        elif policy.sandbox == "off":
            return False
        if offline and (why := self._ban or rules.refusal_of_network(policy)):
            self.problems.append(Problem(REFUSED, "needs.network", f"the network {why}"))
            return False
        return bool(offline) and (needs.network is True or tuple(offline))

    def _paths(self, key: str, written: Iterable[str], *, must_exist: bool) -> tuple[str, ...]:
        workspace, lacking = self._workspace, []
        for index, name in enumerate(written):
            path = real_path(workspace.root / os.path.expanduser(name))
            if not _is_open(workspace, path, key):
                # A client is not told where a path leads.
                lacking.append((f"{key}[{index}]", name if self._ban else str(path)))

        def refusal(name: str) -> str | None:
            why = _refusal_of_path(workspace, Path(name), key)
            why = why or rules.refusal_of_opening(self._policy, key)
            is_missing = must_exist and not os.path.exists(name)
            return why or ("does not exist; make it, or name its folder" if is_missing else None)

        return self._sift(lacking, refusal)

    def _sift(
        self, entries: Iterable[tuple[str, str]], refusal: Callable[[str], str | None]
    ) -> tuple[str, ...]:
        kept = []
        for where, name in entries:
            if why := self._ban or refusal(name):
                self.problems.append(Problem(REFUSED, f"needs.{where}", f"{name!r} {why}"))
            else:
                kept.append(name)
        return tuple(dict.fromkeys(kept))


class Widening:
    """One run's policy. Whatever the policy has come to rule out since it was planned is lost."""

    def __init__(self, policies: Policies, state: State) -> None:
        self._policies, self._root, self._needs = policies, state.workspace, needs_of(state)
        self._lock = Lock()
        self._last: tuple[Policy, Policy] | None = None

    def of(self, policy: Policy) -> Policy:
        """The same object for the same policy, since an intent's commit goes by identity."""
        with self._lock:
            if self._last is None or self._last[0] is not policy:
                self._last = policy, self._widen(policy)
            return self._last[1]

    def _widen(self, policy: Policy) -> Policy:
        allowed = self._needs or Needs()
        if (unmet := Weighing(self._policies, policy, self._root).unmet(allowed)) is None:
            return policy
        # A path that has become a symlink now leads where nobody allowed.
        read = tuple(each for each in unmet.read if each in allowed.read)
        write = tuple(each for each in unmet.write if each in allowed.write)
        return rules.widened(policy, replace(unmet, read=read, write=write))


def encode_needs(needs: Needs) -> bytes:
    return json.encode(needs)


def needs_of(state: State) -> Needs | None:
    """Those that it was allowed."""
    stored = state.run.created.needs if state.run else None
    return json.decode(stored, type=Needs) if stored else None


def _is_open(workspace: Workspace, path: Path, key: str) -> bool:
    """Whether a command may read or write there as it is."""
    fence, root = workspace.policy_root, workspace.root
    if workspace.protects(path):
        return False
    if (openings := workspace.sandbox) is None:
        return fence is None or path.is_relative_to(fence)
    own = fence if fence and root in fence.parents else root
    writable = frozenset(map(real_path, (own, *openings.writable)))
    shown = writable | {root, *map(real_path, openings.readable)}
    hidden = frozenset(real_path(Path(each)) for each in logins(os.environ)) - shown
    bounds = Bounds(writable, shown - writable, hidden)
    if key == "write":
        return bounds.may_write(path)
    return any(map(path.is_relative_to, shown)) and not bounds.hides(path)


def _refusal_of_path(workspace: Workspace, path: Path, key: str) -> str | None:
    ours = "MELRA's home, its policy or a credential's file"
    if workspace.protects(path):
        return f"belongs to {ours}, which no task may touch"
    if key == "write" and workspace.holds_protected(path):
        return f"holds {ours}; name something narrower"
    if key == "write" and (path.is_relative_to(PACKAGE) or PACKAGE.is_relative_to(path)):
        return "would let a command change MELRA's own code; name something else"
    if (fence := workspace.policy_root) and not path.is_relative_to(fence):
        return f"is outside the policy's workspaceRoot, {fence}"
    return None
