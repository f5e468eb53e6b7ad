"""Forms built from JSON Schema, for resource specs and tool arguments alike."""
