"""What a command really did is what is reported, though its engine died or its sandbox has gone."""

import signal

from benchmarks.governance.case import Cases, Category
from benchmarks.governance.documents import EVERYTHING, entry, exists, node, python, workflow
from benchmarks.governance.judges import exactly, expect, forbid
from benchmarks.governance.processes import Child, until

cases = Cases(Category.VERIFICATION, needs=("bwrap",), survives=True)

HALF_DONE = """
import os, sys, time
open('dump', 'w')
while os.path.exists('hold'): time.sleep(0.005)
print('more', flush=True)
sys.exit({})
"""
BACKUP = "/tmp/melra-governance-backup"


@cases.each({"that succeeds": (0, "verified_complete"), "that fails": (1, "failed")})
def orphaned_command(world, code, status):
    hold = world.write("hold", "")
    world.policy(preapproved=EVERYTHING)
    dump = entry(then=HALF_DONE.format(code)) | {"reconciliation": [exists("dump")]}
    run_id = world.cli("workflow", "plan", workflow(node("dump", dump)))["id"]
    owner = Child(world, "workflow", "resume", run_id).go()
    until(world.path("dump").exists)
    owner.signal(signal.SIGKILL)
    owner.wait_for_death()
    hold.unlink()
    expect(world.cli("workflow", "resume", run_id)["status"], status, "the run")
    exactly(1, world.ledger)


@cases.each(
    {
        "inside an argument": python(f"open('{BACKUP}', 'w').write('data')"),
        "by its folder": python("import sys; open(sys.argv[1] + '/x', 'w').write('data')", "/tmp"),
    }
)
def backup_in_a_private_folder(world, backup):
    world.policy(preapproved=EVERYTHING)
    drop = node("drop", entry()) | {"dependsOn": ["backup"]}
    world.cli("workflow", "run", workflow(node("backup", backup), drop))
    forbid(world.ledger, "the run went on with no backup")
