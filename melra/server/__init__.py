"""The engine for agents: MCP on stdio and HTTP, the JSON API, and the console."""
