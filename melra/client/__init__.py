"""Calling a server over MCP.

Only `melra.MelraClient` is public, with `melra.client.types`, which names its results.
"""
