"""What counts as proof that a task worked, and the redacted receipts that record it."""
