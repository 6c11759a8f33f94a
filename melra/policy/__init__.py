"""Whether an operation may run, and whether a person must approve it first. Pure."""
