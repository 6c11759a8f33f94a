"""The tools that a server offers. They block, and know nothing of MCP."""
