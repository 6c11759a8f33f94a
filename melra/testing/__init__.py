"""Crash-testing a workflow: a real process is killed at each boundary, and another resumes."""

from melra.testing.entry import crash_test
from melra.testing.report import CrashReport, Finding

__all__ = ["CrashReport", "Finding", "crash_test"]
