"""The three state machines. Each one's legal moves are one table in one file."""
