"""One listener, on loopback or a Unix socket, for MCP, OAuth, the JSON API and the console."""
