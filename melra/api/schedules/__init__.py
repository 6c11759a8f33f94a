"""Schedules: firing their occurrences, and what a person can ask of one."""
