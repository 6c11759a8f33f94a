"""`format_1/` was written by the first release. Every later one must read it: never rewrite it."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from melra.effects.attempt import Attempt
from tests.effects.bench import parse
from tests.support.documents import request

WORKSPACE = Path("/srv/shop")  # its path is part of the file's name
FIRST_TASK = "00000000-0000-4000-8000-000000000001"
OLD, NEW, FOREIGN = "Deliveries leave on Monday", "Deliveries leave on Friday", "Café in 東京"


@pytest.fixture
def frozen(memories, bench):
    shutil.copytree(Path(__file__).with_name("format_1"), bench.home / "memory")
    bench.workspace = replace(bench.workspace, root=WORKSPACE)
    return memories


def test_every_field_is_read(frozen):
    assert frozen.do("list", id="new")["memories"] == [
        {
            "id": "new",
            "scope": "workspace",
            "key": "schedule",
            "value": NEW,
            "source": "a call",
            "confidence": 0.5,
            "tags": ["shipping"],
            "speaker": "Ana",
            "episodeId": "meeting",
            "sequence": 2,
            "createdAt": "2026-01-01T00:00:00.000Z",
            "expiresAt": "9000-01-01T00:00:00.000Z",
            "taskId": "00000000-0000-4000-8000-000000000002",
            "workflowId": "intake",
            "supersedesId": "old",
        }
    ]


def test_memories_are_found_by_their_words_and_labels(frozen):
    assert frozen.found("a delivery leaving") == [NEW]
    assert frozen.found("cafe") == frozen.found("東京") == [FOREIGN]
    assert frozen.listed(key="schedule", includeSuperseded=True) == [NEW, OLD]
    labels = {"source": "a call", "tags": ["shipping"], "speaker": "Ana", "episodeId": "meeting"}
    assert frozen.listed(**labels) == [NEW]


def test_they_can_be_changed(frozen):
    assert frozen.do("delete", id="new")["deleted"]
    frozen.retain(max_per_scope=2)
    frozen.put("tea")
    assert frozen.listed(includeSuperseded=True) == ["tea", FOREIGN]


def test_a_change_that_was_left_in_doubt_is_settled(frozen, bench):
    put = {"kind": "memory", "action": "put", "key": "schedule", "value": OLD}
    operation = parse(request(put)).operation
    found = bench.adapters["memory"].reconcile(operation, bench.workspace, {}, Attempt(FIRST_TASK))
    assert json.loads(found.result)["id"] == "old"
