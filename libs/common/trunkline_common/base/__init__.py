"""Errors, settings, keys, ids, the clock, logs and traces. Nothing here knows of MCP."""
