"""The policy in force, and the workspaces that it shapes."""

import os
import threading
from contextlib import suppress
from pathlib import Path

from melra.core.values import Mode
from melra.effects.http.credentials import Broker
from melra.engine.settings import Settings, absolute, real_path
from melra.errors import ConfigurationError
from melra.policy.model import Policy
from melra.policy.modes import without_a_file
from melra.workspace import Openings, Workspace, links_on_the_way

_Signature = tuple[int, int, int, int]


class Policies:
    def __init__(self, settings: Settings) -> None:
        self._settings, self.mode = settings, settings.mode
        self.path = absolute(settings.policy or settings.home / "policy.json")
        self._folder, self._name = self.path.parent, str(self.path)
        self._policy = without_a_file(settings.mode, interpreters=settings.interpreters)
        self._last_workspace: tuple[Policy, object, Workspace] | None = None
        self._locate()
        self._lock = threading.Lock()
        # Once there has been a file, its absence is an error and never a return to the defaults.
        self._must_exist = settings.policy is not None
        self._signature: _Signature | None = None

    def current(self) -> Policy:
        """Reads the file again if it has changed."""
        with self._lock:
            if not (self._must_exist or os.access(self._name, os.F_OK, follow_symlinks=False)):
                return self._policy
            signature = self._sign()
            if signature is None or signature != self._signature:
                from melra.spec.policy_file import read_policy

                self._must_exist = True
                mode, interpreters = self._settings.mode, self._settings.interpreters
                self._policy = read_policy(self.path, mode, interpreters=interpreters)
                self._signature = signature
                self._locate()
            return self._policy

    def last_read(self) -> Policy:
        """With no look at the file. An intent's commit checks that it still stands."""
        return self._policy

    def workspace(self, root: str, policy: Policy) -> Workspace:
        """The last one is kept, since every step asks for it."""
        ours = (self._real_path, self._root(policy), self._links, self._secrets)
        key, last = (root, ours), self._last_workspace
        if last and last[0] is policy and last[1] == key:
            return last[2]
        is_confined = self._settings.mode is not Mode.UNSAFE_LOCAL
        limit, openings = policy.max_file_bytes, self._openings_of(policy)
        made = Workspace(Path(root), self._real_home, limit, *ours, openings, is_confined)
        self._last_workspace = (policy, key, made)
        return made

    def broker(self, policy: Policy | None = None) -> Broker:
        return Broker(policy or self.current(), self._folder)

    def root_for_new_work(self) -> str:
        policy_root = self._root(self.current())
        if not (policy_root or self._settings.workspace):
            with suppress(OSError, UnicodeError):
                return os.getcwd().encode().decode()  # which is a real path already
        root = real_path(self._settings.workspace or Path())
        if policy_root and not self._settings.workspace and not root.is_relative_to(policy_root):
            root = policy_root
        if not os.path.isdir(root):
            message = f"the workspace {root} is not a directory; create it, or mend MELRA_WORKSPACE"
            raise ConfigurationError("workspace_invalid", message)
        return str(root)

    def _locate(self) -> None:
        home = self._settings.home
        self._real_home, self._real_path = real_path(home), real_path(self.path)
        broker = self.broker(self._policy)
        files = tuple(broker.files())
        self._links = tuple(
            link for each in (home, self.path, *files) for link in links_on_the_way(each)
        )
        self._secrets = (*map(real_path, files), *self._settings.secrets)
        # Reading them makes them known to redaction, before a request can quote one.
        list(broker.values())

    def _root(self, policy: Policy) -> Path | None:
        if policy.workspace_root is None:
            return None
        return real_path(self._locate_in_policy(policy.workspace_root))

    def _openings_of(self, policy: Policy) -> Openings | None:
        if policy.sandbox == "off":
            return None
        allowed = policy.sandbox_allows
        read, write = (
            tuple(map(self._locate_in_policy, each)) for each in (allowed.read, allowed.write)
        )
        return Openings(read, write, allowed.network, policy.sandbox == "required")

    def _locate_in_policy(self, path: str) -> Path:
        return self._folder / os.path.expanduser(path)

    def _sign(self) -> _Signature | None:
        try:
            found = os.stat(self._name)
        except OSError:
            return None
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
