"""Races: real processes, one a worker, drive, approve and cancel a run while one is frozen."""

from crash_tests.races.rounds import campaign

__all__ = ["campaign"]
