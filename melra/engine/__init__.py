"""The shell around the core: it reads clocks and policies, calls adapters, and commits."""
