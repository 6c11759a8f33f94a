"""Telling functions and webhooks of changes, which workers read from the log."""
