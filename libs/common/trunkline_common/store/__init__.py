"""The database: PostgreSQL, or SQLite under `trunkline up`."""
