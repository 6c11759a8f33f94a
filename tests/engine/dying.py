"""`python dying.py MOMENT ARGS…` is `melra ARGS…`, ended by SIGKILL at that moment.

begin        the intent is committed, and the attempt has not begun
orders       the attempt has begun, and its supervisor has half of its orders
spawn        the attempt has begun, its command has not been started, and its supervisor dies too
commit:N     just after the Nth commit
status:S     just after the commit that gives a run the status S
"""

import itertools
import os
import signal
import sys

import apsw

from melra.cli import main
from melra.effects.attempt import Attempt
from melra.effects.terminal import process, supervised


def die(*args, **kwargs):
    os.kill(os.getpid(), signal.SIGKILL)


def die_with_supervisor(attempt, leader=None, begin=Attempt.begin):
    begin(attempt, leader)
    if leader:
        os.killpg(leader, signal.SIGKILL)
        die()


def die_after_commit(condition):
    def committed(connection, name, pages):
        if condition(connection):
            die()
        return apsw.SQLITE_OK

    apsw.connection_hooks.append(lambda connection: connection.set_wal_hook(committed))


if __name__ == "__main__":
    match sys.argv.pop(1).split(":"):
        case ["begin"]:
            Attempt.begin = die
        case ["spawn"]:
            process.Process.__init__, Attempt.begin = die, die_with_supervisor
        case ["orders"]:
            supervised.send = lambda pipe, data: die(pipe.write(data[: len(data) // 2]))
        case ["commit", number]:
            commits = itertools.count(1)
            die_after_commit(lambda connection: next(commits) == int(number))
        case ["status", status]:
            query = "SELECT 1 FROM streams WHERE status = ?"
            die_after_commit(lambda connection: connection.execute(query, [status]).fetchall())
    main()
