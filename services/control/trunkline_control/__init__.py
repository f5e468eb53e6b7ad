"""The management API, the web console and the audit store."""
