"""Races: real processes advance, approve and cancel one run, while one of them is frozen."""

from crash_tests.races.rounds import campaign

__all__ = ["campaign"]
