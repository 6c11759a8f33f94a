"""HTTP requests: one connection each, to an address that was checked."""
