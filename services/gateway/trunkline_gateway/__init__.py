"""The MCP endpoint: authenticates a request, publishes it as a call, and sends the replies to the client."""
