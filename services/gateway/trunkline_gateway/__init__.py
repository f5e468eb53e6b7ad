"""The MCP endpoint: authenticates, publishes, and holds the connection."""
