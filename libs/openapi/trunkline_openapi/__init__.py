"""Reading descriptions of HTTP APIs (OpenAPI) and of sequences of calls to them (Arazzo)."""
