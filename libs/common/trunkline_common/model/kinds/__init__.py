"""Every module here is imported at start, and declares kinds with `@kind`."""
