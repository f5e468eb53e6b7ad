"""Lets `uipath run` be a runtime. Its WebSocket only rings a bell; each MCP message is an HTTP request of its own."""
