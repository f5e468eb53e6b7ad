"""What travels: MCP messages, and the events that services send each other."""
