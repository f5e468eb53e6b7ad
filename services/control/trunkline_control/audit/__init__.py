"""The audit trail: stored from the bus, summed per minute, and searched."""
