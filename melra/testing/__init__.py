"""Crash-testing a workflow."""
