"""Talking to a running platform: logins, tokens, the management API and MCP."""
