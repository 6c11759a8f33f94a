"""Knowing that what was committed, or read, will outlast a crash and a failover.

Others see a commit that was not synced. So they do one that has stopped waiting for the synchronous
standby, even if that was because the wait was cancelled, its session was ended, or the server
restarted. Nothing marks such a commit. But the disk and the standby take commits in order, so a
later one that both confirm vouches for all that could be read before.
"""

# A session that has not set this follows every reload. Only `remote_apply` is stronger than `on`.
PIN = """SELECT set_config('synchronous_commit', CASE current_setting('synchronous_commit')
             WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, false)"""


class Durability:
    def __init__(self) -> None:
        self.is_confirmed = True  # of all that has been read or written
