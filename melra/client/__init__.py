"""Calling a server over MCP. `melra.MelraClient` is the way in, and `types` names its results."""
