"""Connector activities and API workflows, as the targets of platform servers' tools."""
