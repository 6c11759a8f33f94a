"""The event log: sealed, chained events, and the tables that are derived from them."""
