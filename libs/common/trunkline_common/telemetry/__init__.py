"""Traces and logs. Metrics are declared with `prometheus_client` beside the code that counts."""
