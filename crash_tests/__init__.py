"""Fault injection for the engine itself. `python -m crash_tests` runs it and prints a report."""
