"""The console's scripts name the engine's events and statuses, and nothing else checks that."""

import re

from melra.core.events import BY_TYPE
from melra.core.machines.node import NodeStatus
from melra.core.machines.run import RunStatus
from melra.core.machines.task import TaskStatus
from melra.server.http.pages import CONSOLE


def named_in(script, pattern):
    return set(re.findall(pattern, (CONSOLE / "parts" / script).read_text(), re.MULTILINE))


def test_every_event_of_a_run_or_a_task_has_its_words():
    shown = {
        name for name in BY_TYPE if name.startswith(("workflow.", "task.", "owner.", "limit."))
    }
    shown.remove("limit.declared")  # It is in a stream of the store's own.
    assert named_in("events.js", r'^ +"(\w+\.\w+)":') == shown


def test_every_status_has_its_look():
    statuses = {each.value for kind in (RunStatus, NodeStatus, TaskStatus) for each in kind}
    assert statuses <= named_in("status.js", r'^ +\["(\w+)",')
