"""The governance suite. `docs/governance.md` gives its method."""
