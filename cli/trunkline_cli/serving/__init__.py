"""Serving from this machine through a tunnel: a self-hosted server, a relay agent or a robot."""
