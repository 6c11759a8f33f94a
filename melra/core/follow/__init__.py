"""Consequences: the events that follow from a state with no command at all.

They are committed with the events that caused them, so a stored state never has any pending.
"""
