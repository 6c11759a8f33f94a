"""A scope full of memories, searched through the real adapter."""

import os
from uuid import uuid4

from melra import clock
from melra.effects.attempt import Attempt, Tenant
from melra.effects.http.credentials import Broker
from melra.effects.masking import Mask
from melra.effects.memory.actions import Action
from melra.effects.memory.adapter import MemoryAdapter
from melra.effects.memory.model import MemoryOperation
from melra.effects.memory.shelf import opened
from melra.log.journal import Journal
from melra.log.sealing import KEY_BYTES, Keys
from melra.log.sqlite.store import SqliteStore
from melra.policy.model import Policy
from melra.workspace import Workspace


class Library:
    def __init__(self, folder, records):
        """Each record holds the fields of a `put`. They share a transaction, to save the syncs."""
        keys, policy = Keys(os.urandom(KEY_BYTES)), Policy()
        journal, mask = Journal(SqliteStore.blank(None), keys), Mask(())
        self._adapter = MemoryAdapter(lambda: Broker(policy, folder), lambda: journal)
        self._workspace = Workspace(folder, folder, policy.max_file_bytes)
        name = self._adapter.shelf_name("workspace", self._workspace, Tenant())
        with opened(folder, keys, name, writing=True) as shelf:
            for fields in records:
                put = MemoryOperation(kind="memory", action="put", **fields)
                action = Action(put, shelf, str(folder), policy.memory_retention, mask, clock.now())
                action.change(Attempt(str(uuid4())))

    def keys_found(self, query):
        """The top 20."""
        search = MemoryOperation(kind="memory", action="search", query=query)
        found = self._adapter.perform(search, self._workspace, Attempt("search"))
        return [memory["key"] for memory in found["memories"]]
