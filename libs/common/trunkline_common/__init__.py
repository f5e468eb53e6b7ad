"""What every service shares: events, bus, catalog, tokens, secrets, telemetry and settings."""
