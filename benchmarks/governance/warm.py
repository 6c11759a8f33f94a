"""Imported by the fork server alone, so that no child pays for what the engine loads lazily."""

import gc

from benchmarks.governance import processes  # noqa: F401
from benchmarks.governance.documents import file, node, workflow
from benchmarks.governance.world import World
from melra.core.values import Mode

# Validating starts no thread, which a process that forks must not have.
with World(Mode.DEVELOPER, "warm") as world:
    world.cli("workflow", "validate", workflow(node("look", file("stat", "."))))
gc.freeze()
