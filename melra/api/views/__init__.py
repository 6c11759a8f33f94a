"""Runs, tasks and events as JSON. Unless asked to reveal, everything here is redacted."""

SCHEMA_VERSION = "1.0.0"
