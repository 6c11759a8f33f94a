"""Commands, run with no shell, in a process group of their own."""
