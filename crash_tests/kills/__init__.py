"""Kill everywhere: SIGKILL a real process at each crash point, and again while it recovers."""

from crash_tests.kills.schedule import campaign

__all__ = ["campaign"]
