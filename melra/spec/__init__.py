"""The documents that people write: reading them, checking them, and compiling the plan graph."""
