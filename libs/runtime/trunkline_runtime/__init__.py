"""Talking to one MCP server, over stdio or HTTP, in either era of the protocol."""
