"""The executor for servers that are reached through a tunnel."""
