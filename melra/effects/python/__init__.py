"""Python functions that the host has declared as steps."""
