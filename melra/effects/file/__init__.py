"""Files in the workspace. Every change takes effect in one atomic step, and is synced."""
