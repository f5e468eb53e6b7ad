"""Processes that run as the tools of platform servers: JSON in, JSON out, one job for each call."""
