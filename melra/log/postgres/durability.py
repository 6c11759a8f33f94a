"""Knowing that what was committed, or read, will outlast a crash and a failover.

A commit is seen by others once it has stopped waiting for the synchronous standby, even if that
was because the wait was cancelled, its session was ended, or the server restarted. Nothing marks
such a commit. But the standby takes commits in order, so a later one that it confirms vouches for
all that could be read before.
"""

# A session that has not set this follows every reload. Only `remote_apply` is stronger than `on`.
PIN = """SELECT set_config('synchronous_commit', CASE current_setting('synchronous_commit')
             WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, false)"""
HAS_STANDBY = "current_setting('synchronous_standby_names') != ''"
# A commit waits only if it has written to the server's log, which locking a row does.
CONFIRM = "SELECT FROM melra_store FOR UPDATE"


class Durability:
    def __init__(self) -> None:
        self.is_confirmed = True  # of all that has been read
