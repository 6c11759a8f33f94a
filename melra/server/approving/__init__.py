"""`melra console`: the only page that approves."""
