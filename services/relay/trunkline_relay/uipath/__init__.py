"""Lets `uipath run` be a runtime. Its WebSocket only announces MCP messages, which travel in HTTP requests."""
