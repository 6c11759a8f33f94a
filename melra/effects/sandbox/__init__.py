"""Confining a command with what the operating system offers."""
