"""A server that speaks Streamable HTTP."""
